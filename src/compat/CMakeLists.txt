find_package(nlohmann_json REQUIRED)

kiln_module(compat kiln_engine kiln_edit)
target_link_libraries(kiln_compat PRIVATE nlohmann_json::nlohmann_json)
# It is seldom run, and compiles in half the time without optimisation.
set_source_files_properties(inspector.cpp PROPERTIES COMPILE_OPTIONS -O0)
