include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The modules that define the public API go in whole, since a static library gives only what is asked for.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(kiln_shared SHARED ${sources})
foreach(module base compat doctor engine pipeline quant repair track vision)
  target_sources(kiln_shared PRIVATE $<TARGET_OBJECTS:kiln_${module}>)
  target_link_libraries(kiln_shared PRIVATE kiln_${module})
endforeach()
add_library(kiln::kiln ALIAS kiln_shared)
target_include_directories(kiln_shared PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                              $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(kiln_shared INTERFACE cxx_std_17)
target_compile_definitions(kiln_shared PRIVATE KILN_VERSION="${PROJECT_VERSION}")
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(kiln_shared PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
# C++ structs may grow from one minor release to the next, so each has a library name of its own.
set_target_properties(kiln_shared PROPERTIES OUTPUT_NAME kiln EXPORT_NAME kiln LINK_DEPENDS ${exports}
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

install(TARGETS kiln COMPONENT command)
install(FILES $<TARGET_FILE_DIR:kiln>/kiln-trtexec TYPE BIN COMPONENT command)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kiln)
write_basic_package_version_file(kiln-config-version.cmake COMPATIBILITY SameMajorVersion)
install(TARGETS kiln_shared EXPORT kiln-config COMPONENT library)
install(EXPORT kiln-config NAMESPACE kiln:: DESTINATION ${package_folder} COMPONENT library)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kiln-config-version.cmake DESTINATION ${package_folder} COMPONENT library)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/kiln TYPE INCLUDE COMPONENT library)
