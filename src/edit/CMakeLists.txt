kiln_module(edit kiln_ops)

# The time goes into shape inference; this code compiles in half the time without optimisation.
target_compile_options(kiln_edit PRIVATE -O0)
set_source_files_properties(values.cpp PROPERTIES COMPILE_OPTIONS -O2)
