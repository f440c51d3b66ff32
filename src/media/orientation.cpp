#include "media/orientation.h"

#include "video/orientation.h"

namespace kiln::media {

int exif_orientation(std::string_view exif) {
  constexpr std::string_view preamble("Exif\0\0", 6);
  constexpr uint64_t orientation_tag = 0x112, entry_size = 12, value_offset = 8;
  if (exif.starts_with(preamble)) exif.remove_prefix(preamble.size());
  const bool is_big_endian = exif.starts_with("MM");
  const auto number_at = [&](uint64_t offset, uint64_t size) {
    uint64_t value = 0;
    for (uint64_t i = 0; i < size && offset + size <= exif.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(exif[offset + (is_big_endian ? i : size - 1 - i)]);
    }
    return value;
  };
  const uint64_t directory = number_at(4, 4);
  for (uint64_t index = 0; index < number_at(directory, 2); ++index) {
    const uint64_t entry = directory + 2 + index * entry_size;
    if (number_at(entry, 2) != orientation_tag) continue;
    const uint64_t value = number_at(entry + value_offset, 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

Picture upright(Picture stored, int orientation) {
  if (orientation <= 1) return stored;
  Picture result = video::swaps_sides(orientation) ? Picture::blank(stored.height, stored.width)
                                                   : Picture::blank(stored.width, stored.height);
  video::copy_upright(stored.pixels.data(), stored.width, stored.height, size_t{Picture::channels} * stored.width,
                      orientation, result.pixels.data());
  return result;
}

}  // namespace kiln::media
