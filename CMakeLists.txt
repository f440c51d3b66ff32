cmake_minimum_required(VERSION 3.22)
project(kiln VERSION 0.1.0 LANGUAGES CXX)

option(KILN_TESTS "Build the tests" OFF)
option(KILN_BINDINGS "Build the Python package" OFF)
option(KILN_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 24 CACHE STRING "Files in a batch, under CMAKE_UNITY_BUILD")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare -Wno-psabi
                    $<$<BOOL:${KILN_WERROR}>:-Werror>)
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # In a batch GCC takes each source for a header, and its guesses about inlined library code change with the batch.
  add_compile_options(-Wno-subobject-linkage -Wno-array-bounds -Wno-maybe-uninitialized -Wno-restrict
                      -Wno-stringop-overflow -Wno-stringop-overread -Wno-free-nonheap-object -Wno-nonnull)
endif()

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
include(cmake/modules.cmake)

file(GLOB folders CONFIGURE_DEPENDS src/*/CMakeLists.txt)
foreach(folder ${folders})
  get_filename_component(folder ${folder} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

add_subdirectory(integrations)

if(KILN_BINDINGS)
  add_subdirectory(python)
endif()

if(KILN_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench/cost_model)
  add_subdirectory(bench/engine)
  add_subdirectory(bench/frames)
  add_subdirectory(bench/video)
endif()
