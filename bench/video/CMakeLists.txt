add_executable(video_bench video.cpp)
target_link_libraries(video_bench PRIVATE kiln_pipeline kiln_media)
