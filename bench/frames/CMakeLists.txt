add_executable(frames_bench frames.cpp)
target_link_libraries(frames_bench PRIVATE kiln_vision)
add_executable(heads_bench heads.cpp)
target_link_libraries(heads_bench PRIVATE kiln_vision kiln_media)
