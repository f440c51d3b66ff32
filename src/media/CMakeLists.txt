kiln_module(media kiln_video)

# Archives come first, so that the command also runs on machines that lack these libraries.
find_library(KILN_LIBRARY_tiff NAMES libtiff.a tiff REQUIRED)
set(libraries jpeg png z webp)
if(KILN_LIBRARY_tiff MATCHES "\\.a$")
  # Its codecs, which differ from one system to the next.
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(KILN_TIFF REQUIRED libtiff-4)
  list(PREPEND libraries ${KILN_TIFF_STATIC_LIBRARIES})
  list(REMOVE_ITEM libraries jbig m pthread stdc++)
endif()
foreach(library tiff ${libraries})
  find_library(KILN_LIBRARY_${library} NAMES lib${library}.a ${library} REQUIRED)
  target_link_libraries(kiln_media PRIVATE ${KILN_LIBRARY_${library}})
endforeach()
find_path(KILN_STB_INCLUDE stb_image.h PATH_SUFFIXES stb REQUIRED)
target_include_directories(kiln_media SYSTEM PRIVATE ${KILN_STB_INCLUDE})

# The font is compiled in, and whatever is installed carries its licence.
set(font_folders /usr/share/fonts/truetype/dejavu /usr/share/fonts/dejavu-sans-fonts /usr/share/fonts/TTF)
find_file(KILN_FONT DejaVuSans.ttf PATHS ${font_folders} NO_CMAKE_FIND_ROOT_PATH REQUIRED)
find_file(KILN_FONT_LICENSE NAMES copyright LICENSE NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH REQUIRED
          PATHS /usr/share/doc/fonts-dejavu-core /usr/share/licenses/dejavu-sans-fonts /usr/share/licenses/ttf-dejavu)
set_source_files_properties(lettering.cpp PROPERTIES COMPILE_DEFINITIONS KILN_FONT="${KILN_FONT}" OBJECT_DEPENDS ${KILN_FONT})
install(FILES ${KILN_FONT_LICENSE} DESTINATION share/licenses/kiln RENAME dejavu-fonts COMPONENT command)
install(FILES ${KILN_FONT_LICENSE} DESTINATION kilnrt/licenses RENAME dejavu-fonts COMPONENT wheel EXCLUDE_FROM_ALL)
foreach(package libdeflate-dev libjpeg-dev liblerc-dev liblzma-dev libpng-dev libtiff-dev libwebp-dev libyaml-dev libzstd-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION kilnrt/licenses RENAME ${package}
          COMPONENT wheel EXCLUDE_FROM_ALL OPTIONAL)
endforeach()

# These hold whole libraries, whose names must not meet the rest.
set_source_files_properties(uncompressed.cpp lettering.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# stb lets a PGM header's numbers overflow.
set_source_files_properties(uncompressed.cpp PROPERTIES COMPILE_OPTIONS -fwrapv)
