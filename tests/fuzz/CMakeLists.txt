# scripts/fuzz builds this with Clang. The parsers are named one by one, which leaves the devices out of that build.
set(parsers engine/container engine/engine_file engine/npy engine/profile engine/recipe media/series video/address)
list(TRANSFORM parsers REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/src/\\1.cpp")
add_executable(fuzzer EXCLUDE_FROM_ALL targets.cpp mutate_model.cpp ${parsers}
               ${PROJECT_SOURCE_DIR}/integrations/common/settings.cpp)
target_include_directories(fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/integrations)
target_link_libraries(fuzzer PRIVATE kiln_doctor kiln_quant kiln_passes kiln_metrics kiln_yaml)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
set_target_properties(fuzzer PROPERTIES UNITY_BUILD OFF)
