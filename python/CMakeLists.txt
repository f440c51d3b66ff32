find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(kilnrt_core STABLE_ABI NB_SUPPRESS_WARNINGS PROTECT_STACK NB_DOMAIN kilnrt ${sources})
target_link_libraries(kilnrt_core PRIVATE kiln_pipeline kiln_doctor kiln_compat)
target_compile_definitions(kilnrt_core PRIVATE KILN_VERSION="${PROJECT_VERSION}")
# Nothing but the module's entry point is exported, so nothing can clash with another extension.
target_link_options(kilnrt_core PRIVATE LINKER:--exclude-libs,ALL)

# The build folder's python/ can go on PYTHONPATH, and sees edits to the sources at once.
set(package ${CMAKE_CURRENT_BINARY_DIR}/kilnrt)
set_target_properties(kilnrt_core PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} UNITY_BUILD ON)
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kilnrt kilnrt/*.py* kilnrt/*.typed kilnrt/tensorrt)
foreach(entry ${entries})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/kilnrt/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/providers ${package}/providers SYMBOLIC)

# The command lies inside the package, from where it finds the NVRTC that pip puts beside it.
install(TARGETS kilnrt_core kiln DESTINATION kilnrt COMPONENT wheel EXCLUDE_FROM_ALL)
