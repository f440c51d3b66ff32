kiln_module(yaml kiln_base)

# The archive comes first, so that Kiln also runs on machines that lack the library.
find_library(KILN_LIBRARY_yaml NAMES libyaml.a yaml REQUIRED)
target_link_libraries(kiln_yaml PRIVATE ${KILN_LIBRARY_yaml})
