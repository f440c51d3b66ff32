include(GNUInstallDirs)

# The adapters see only the public headers, and link the shared library.
file(GLOB sources CONFIGURE_DEPENDS common/*.cpp)
add_library(kiln_adapter STATIC ${sources})
target_include_directories(kiln_adapter PUBLIC .)
target_link_libraries(kiln_adapter PUBLIC kiln::kiln fmt::fmt Threads::Threads)

# kiln_plugin(FOLDER NAME PLACE) makes libNAME.so from the files in FOLDER. It lies in PLACE below the build folder,
# below lib/kiln in an install, and below kilnrt in a wheel.
function(kiln_plugin folder name place)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(${name} MODULE ${sources})
  target_link_libraries(${name} PRIVATE kiln_adapter)
  target_link_options(${name} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                                      LINKER:--undefined-version)
  file(RELATIVE_PATH up /${place} /)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${place}
                        INSTALL_RPATH "$ORIGIN/${up};$ORIGIN/${up}..")
  install(TARGETS ${name} DESTINATION ${CMAKE_INSTALL_LIBDIR}/kiln/${place} COMPONENT integrations OPTIONAL)
  install(TARGETS ${name} DESTINATION kilnrt/${place} COMPONENT wheel EXCLUDE_FROM_ALL)
endfunction()

kiln_plugin(onnxruntime onnxruntime_kiln providers)
kiln_plugin(triton triton_kiln backends/kiln)
find_package(nlohmann_json REQUIRED)
target_link_libraries(triton_kiln PRIVATE nlohmann_json::nlohmann_json)

add_subdirectory(tensorrt)

# A wheel holds no links, so the library goes in under the name that the plugins ask for.
install(FILES $<TARGET_FILE:kiln_shared> RENAME $<TARGET_SONAME_FILE_NAME:kiln_shared> DESTINATION kilnrt
        COMPONENT wheel EXCLUDE_FROM_ALL)
