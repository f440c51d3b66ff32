find_package(nlohmann_json REQUIRED)

kiln_module(heads kiln_edit kiln_yaml)
target_link_libraries(kiln_heads PRIVATE nlohmann_json::nlohmann_json)

# The time goes into shape inference; this code compiles in half the time without optimisation.
target_compile_options(kiln_heads PRIVATE -O0)
