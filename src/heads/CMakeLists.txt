kiln_module(heads kiln_edit)

# The time goes into shape inference; this code compiles in half the time without optimisation.
target_compile_options(kiln_heads PRIVATE -O0)
