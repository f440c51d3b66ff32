add_executable(startup_bench startup.cpp)
target_link_libraries(startup_bench PRIVATE kiln_engine)

add_executable(enqueue_bench enqueue.cpp)
target_link_libraries(enqueue_bench PRIVATE nvinfer kiln::kiln)
