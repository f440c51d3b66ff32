#include <png.h>

#include <cstring>

#include "base/error.h"
#include "media/codecs.h"
#include "media/orientation.h"

namespace kiln::media {
namespace {

[[noreturn]] void throw_png_error(png_structp /*codec*/, const char* message) { throw Error(message); }
void ignore_png_warning(png_structp /*codec*/, const char* /*message*/) {}

void take_png_bytes(png_structp codec, png_bytep target, size_t size) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(codec));
  if (size > rest.size()) fail("the file is cut short");
  std::memcpy(target, rest.data(), size);
  rest.remove_prefix(size);
}

struct PngReader {
  PngReader() = default;
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&codec, &info, nullptr); }

  png_structp codec = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_png_error, ignore_png_warning);
  png_infop info = png_create_info_struct(codec);
};

}  // namespace

// libpng's simple interface would correct gamma and blend alpha, which the readers that detectors train with do not.
Decoded decode_png(std::string_view bytes) {
  const PngReader reader;
  if (reader.info == nullptr) throw std::bad_alloc();
  png_structp codec = reader.codec;
  png_set_read_fn(codec, &bytes, take_png_bytes);
  png_read_info(codec, reader.info);
  Decoded decoded{Picture::blank(png_get_image_width(codec, reader.info), png_get_image_height(codec, reader.info))};

  decoded.had_16_bits = png_get_bit_depth(codec, reader.info) == 16;
  png_set_expand(codec);
  png_set_strip_16(codec);
  png_set_strip_alpha(codec);
  png_set_gray_to_rgb(codec);
  const int passes = png_set_interlace_handling(codec);
  png_read_update_info(codec, reader.info);
  KILN_ASSERT(png_get_rowbytes(codec, reader.info) == size_t{Picture::channels} * decoded.picture.width);
  for (int pass = 0; pass < passes; ++pass) {
    for (int y = 0; y < decoded.picture.height; ++y) png_read_row(codec, decoded.picture.at(0, y), nullptr);
  }
  png_read_end(codec, reader.info);

  png_uint_32 exif_size = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(codec, reader.info, &exif_size, &exif) != 0) {
    decoded.orientation = exif_orientation({reinterpret_cast<const char*>(exif), exif_size});
  }
  return decoded;
}

std::string encode_png(const Picture& picture) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(picture.width),
                  .height = static_cast<png_uint_32>(picture.height),
                  .format = PNG_FORMAT_RGB,
                  .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, picture.pixels.data(), 0, nullptr) == 0) {
    throw Error(image.message);
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace kiln::media
