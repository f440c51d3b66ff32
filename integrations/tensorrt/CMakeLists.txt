# The libraries lie in a folder of their own, under a name that no release of TensorRT has, so none is ever shadowed.
set(place ${CMAKE_INSTALL_LIBDIR}/kiln/tensorrt)
foreach(name nvinfer nvinfer_plugin nvonnxparser)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_library(${name} SHARED ${sources})
  target_include_directories(${name} PUBLIC include PRIVATE ..)
  target_link_options(${name} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                      LINKER:--undefined-version)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tensorrt/lib
                        SOVERSION kiln.${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                        INSTALL_RPATH "$ORIGIN;$ORIGIN/../../..")
  install(TARGETS ${name} DESTINATION ${place}/lib COMPONENT integrations OPTIONAL)
endforeach()
target_link_libraries(nvinfer PRIVATE kiln::kiln)
target_link_libraries(nvonnxparser PRIVATE nvinfer)

install(DIRECTORY include DESTINATION ${place} COMPONENT integrations)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/tensorrt)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/tensorrt/include SYMBOLIC)
