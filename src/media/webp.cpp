#include <webp/decode.h>

#include "base/bytes.h"
#include "media/codecs.h"
#include "media/orientation.h"

namespace kiln::media {
namespace {

std::string_view riff_chunk(std::string_view file, std::string_view name) {
  constexpr size_t file_header = 12, chunk_header = 8;
  for (size_t at = file_header; at + chunk_header <= file.size();) {
    const size_t size = ByteReader(file.substr(at + name.size())).get<uint32_t>();
    if (file.substr(at).starts_with(name)) return file.substr(at + chunk_header, size);
    at += chunk_header + size + size % 2;
  }
  return {};
}

}  // namespace

Decoded decode_webp(std::string_view bytes) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(data, bytes.size(), &features) != VP8_STATUS_OK) fail("its header is cut short or damaged");
  if (features.has_animation != 0) throw Error("it is an animation", "convert it to a video, or save one frame");
  Picture picture = Picture::blank(features.width, features.height);
  const int pitch = picture.width * Picture::channels;
  if (WebPDecodeRGBInto(data, bytes.size(), picture.pixels.data(), picture.pixels.size(), pitch) == nullptr) {
    fail("the file is cut short or damaged");
  }
  return {std::move(picture), exif_orientation(riff_chunk(bytes, "EXIF"))};
}

}  // namespace kiln::media
