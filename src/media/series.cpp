#include "media/series.h"

#include <cstdint>

namespace kiln::media {
namespace {

constexpr std::string_view start_of_jpeg = "\xff\xd8\xff";

struct JpegOutline {
  std::string_view size;      ///< the four bytes that give it
  bool is_photo = false;      ///< whether it announces further pictures of its own
  std::string_view behind{};  ///< what follows its end
};

JpegOutline outline_of_jpeg(std::string_view bytes) {
  constexpr int baseline = 0xc0, lossless = 0xc3, first_restart = 0xd0, end_of_image = 0xd9, app1 = 0xe1, app2 = 0xe2;
  const auto byte_at = [&](size_t at) { return at < bytes.size() ? static_cast<uint8_t>(bytes[at]) : 0; };
  JpegOutline outline;
  for (size_t at = 2; (at = bytes.find('\xff', at)) != std::string_view::npos;) {
    const int marker = byte_at(++at);
    if (marker == end_of_image) return {outline.size, outline.is_photo, bytes.substr(at + 1)};
    // Stuffing, padding and restarts have no length.
    if (marker < baseline || marker == 0xff || (marker >= first_restart && marker < end_of_image)) continue;
    const std::string_view segment = bytes.substr(at + 1, byte_at(at + 1) << 8 | byte_at(at + 2));
    if (marker <= lossless && segment.size() > 7) outline.size = segment.substr(3, 4);
    if (marker == app2 && segment.find("MPF") == 2) outline.is_photo = true;
    if (marker == app1 && segment.find("Container:Directory") != std::string_view::npos) outline.is_photo = true;
    at += 1 + segment.size();
  }
  return outline;
}

}  // namespace

bool starts_a_series(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG")) return bytes.find("IEND\xae\x42\x60\x82\x89PNG") != std::string_view::npos;
  if (!bytes.starts_with(start_of_jpeg)) return false;
  const JpegOutline first = outline_of_jpeg(bytes);
  // Between frames there may be padding, or the headers of an HTTP part.
  constexpr size_t longest_gap = 4096;
  const size_t next = first.behind.substr(0, longest_gap).find(start_of_jpeg);
  if (first.is_photo || first.size.empty() || next == std::string_view::npos) return false;
  return outline_of_jpeg(first.behind.substr(next)).size == first.size;
}

}  // namespace kiln::media
