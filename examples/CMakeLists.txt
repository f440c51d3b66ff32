# Builds the examples against an installed Kiln, as a project of their own.
cmake_minimum_required(VERSION 3.16)
project(kiln_examples LANGUAGES C CXX)

find_package(kiln 0.1 REQUIRED)

add_executable(detect_c c/detect.c)
target_link_libraries(detect_c PRIVATE kiln::kiln)

add_executable(detect_cpp cpp/detect.cpp)
target_link_libraries(detect_cpp PRIVATE kiln::kiln)

# A plugin needs Kiln's headers, and not its library.
add_library(distances MODULE plugin/distances.c)
target_include_directories(distances PRIVATE $<TARGET_PROPERTY:kiln::kiln,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(distances PRIVATE m)

option(WITH_CUDA "Give the plugin its GPU kernel, which needs nvcc" OFF)
if(WITH_CUDA)
  enable_language(CUDA)
  target_sources(distances PRIVATE plugin/distances.cu)
  target_compile_definitions(distances PRIVATE WITH_CUDA)
endif()
