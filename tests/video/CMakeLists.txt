kiln_test(video kiln_pipeline)
target_compile_definitions(video_test PRIVATE KILN_STAND_IN_DRIVER="$<TARGET_FILE:stand_in_driver>"
                           KILN_STAND_IN_NVCUVID="$<TARGET_FILE:stand_in_nvcuvid>")
add_dependencies(video_test stand_in_driver stand_in_nvcuvid)
# FFmpeg's and NVDEC's headers define many macros.
set_source_files_properties(cuvid_test.cpp libav_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
