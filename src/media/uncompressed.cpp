// BMP and Netpbm. stb reads their usual forms, and FFmpeg the rare ones that stb lacks or misreads.
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_ONLY_PNM
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_FAILURE_USERMSG
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb_image.h>

#include <algorithm>
#include <memory>

#include "base/bytes.h"
#include "base/shape.h"
#include "base/text.h"
#include "media/codecs.h"
#include "video/software_decoder.h"

namespace kiln::media {
namespace {

const stbi_uc* stb_data(std::string_view bytes) { return reinterpret_cast<const stbi_uc*>(bytes.data()); }
int stb_size(std::string_view bytes) { return static_cast<int>(std::min<size_t>(bytes.size(), INT32_MAX)); }

Picture decode_with_ffmpeg(std::string_view bytes, const std::string& codec) {
  const video::Image image = video::decode_still(bytes, codec);
  return {image.frame.width, image.frame.height, video::rgb_of(image)};
}

Decoded decode_with_stb(std::string_view bytes, Picture picture) {
  int width = 0, height = 0, channels = 0;
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_memory(stb_data(bytes), stb_size(bytes), &width, &height, &channels, Picture::channels),
      stbi_image_free);
  if (!pixels || width != picture.width || height != picture.height) fail("it is damaged");
  std::copy_n(pixels.get(), picture.pixels.size(), picture.pixels.begin());
  return {std::move(picture)};
}

}  // namespace

Decoded decode_bmp(std::string_view bytes) {
  constexpr size_t pixels_field = 10, header_size_field = 14, compression_field = 30;
  constexpr uint32_t oldest_header_size = 12, rle8 = 1, rle4 = 2;
  const auto field = [&](size_t offset) { return ByteReader(bytes.substr(std::min(offset, bytes.size()))); };
  const bool is_oldest = field(header_size_field).get<uint32_t>() == oldest_header_size;
  const uint32_t compression = is_oldest ? 0 : field(compression_field).get<uint32_t>();
  if (compression == rle8 || compression == rle4) return {decode_with_ffmpeg(bytes, "bmp")};

  int width = 0, height = 0;
  if (stbi_info_from_memory(stb_data(bytes), stb_size(bytes), &width, &height, nullptr) == 0) {
    throw Error("it is damaged, or compressed in an unusual way", "convert it to PNG");
  }
  Picture picture = Picture::blank(width, std::abs(int64_t{height}));
  // stb would read zeros past the end.
  const int64_t row_bytes = ceil_div(int64_t{width} * field(is_oldest ? 24 : 28).get<uint16_t>(), 8);
  const int64_t end = field(pixels_field).get<uint32_t>() + round_up(row_bytes, 4) * (picture.height - 1) + row_bytes;
  if (std::ssize(bytes) < end) fail("the file is cut short");
  return decode_with_stb(bytes, std::move(picture));
}

Decoded decode_netpbm(std::string_view bytes) {
  int width = 0, height = 0, channels = 0;
  bool had_16_bits = false;
  if (stbi_info_from_memory(stb_data(bytes), stb_size(bytes), &width, &height, &channels) != 0) {
    Picture picture = Picture::blank(width, height);
    const int sample_bytes = stbi_is_16_bit_from_memory(stb_data(bytes), stb_size(bytes)) != 0 ? 2 : 1;
    const size_t raster = static_cast<size_t>(width) * height * channels * sample_bytes;
    if (bytes.size() <= raster) fail("the file is cut short");
    // stb takes white to be 255, whatever the header's last number says.
    const std::vector<std::string_view> header =
        split(bytes.substr(0, bytes.size() - raster).substr(0, 1024), " \t\r\n");
    if (sample_bytes == 1 && header.back() == "255") return decode_with_stb(bytes, std::move(picture));
    had_16_bits = sample_bytes == 2;
  }
  return {.picture = decode_with_ffmpeg(bytes, "ppm"), .had_16_bits = had_16_bits};
}

}  // namespace kiln::media
