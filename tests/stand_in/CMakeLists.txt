add_library(stand_in_driver SHARED driver.cpp)
set_target_properties(stand_in_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand_in/driver)
add_library(stand_in_nvrtc SHARED nvrtc.cpp)
set_target_properties(stand_in_nvrtc PROPERTIES OUTPUT_NAME nvrtc SOVERSION 13 CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand_in/nvrtc)
add_library(stand_in_nvcuvid SHARED nvcuvid.cpp)
target_link_libraries(stand_in_nvcuvid PRIVATE kiln_video)
set_target_properties(stand_in_nvcuvid PROPERTIES OUTPUT_NAME nvcuvid SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand_in/nvcuvid)
