find_package(nlohmann_json REQUIRED)

kiln_module(quant kiln_edit)
target_link_libraries(kiln_quant PRIVATE nlohmann_json::nlohmann_json)
# Range files are small, and the JSON library compiles in a third of the time without optimisation.
set_source_files_properties(range_json.cpp PROPERTIES COMPILE_OPTIONS -O0)
# Every new shape rounds all weights.
set_source_files_properties(weights.cpp PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
