kiln_module(repair kiln_edit)

# The time goes into shape inference; this code compiles in half the time without optimisation.
target_compile_options(kiln_repair PRIVATE -O0)
