kiln_module(doctor kiln_heads kiln_quant kiln_repair)

# The time goes into shape inference; this code compiles in half the time without optimisation.
target_compile_options(kiln_doctor PRIVATE -O0)
