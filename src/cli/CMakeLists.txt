find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# Commands register themselves, so their files are linked directly: a static library would drop them.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(kiln ${sources})
target_link_libraries(kiln PRIVATE kiln_pipeline kiln_media kiln_metrics kiln_doctor kiln_compat kiln_selftest
                                   CLI11::CLI11 nlohmann_json::nlohmann_json)
set_target_properties(kiln PROPERTIES BUILD_RPATH "$ORIGIN")

# Parsing arguments and printing take no time, and compile in half the time without optimisation.
target_compile_options(kiln PRIVATE -O0)
# A data set's detections are millions of values.
set_source_files_properties(json.cpp PROPERTIES COMPILE_OPTIONS -O1)
set_source_files_properties(main.cpp commands/selftest.cpp PROPERTIES COMPILE_DEFINITIONS KILN_VERSION="${PROJECT_VERSION}")

# Under this name the program is its trtexec command.
add_custom_command(TARGET kiln POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink kiln $<TARGET_FILE_DIR:kiln>/kiln-trtexec)
