#include "video/orientation.h"

#include <array>
#include <cstdlib>
#include <cstring>

namespace kiln::video {

int orientation_of_matrix(const uint8_t* matrix) {
  if (matrix == nullptr) return 1;
  // A stored (x, y) is shown at (a x + c y, b x + d y).
  std::array<int32_t, 5> entries{};
  std::memcpy(entries.data(), matrix, sizeof entries);
  const int64_t a = entries[0], b = entries[1], c = entries[3], d = entries[4];
  if (std::abs(a) >= std::abs(b)) return a < 0 ? (d < 0 ? 3 : 2) : (d < 0 ? 4 : 1);
  return b < 0 ? (c < 0 ? 7 : 8) : (c < 0 ? 6 : 5);
}

void copy_upright(const uint8_t* stored, int width, int height, size_t pitch, int orientation, uint8_t* target) {
  constexpr size_t pixel = 3;
  const bool reverses_x = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool reverses_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  for (int y = 0; y < height; ++y, stored += pitch) {
    const size_t down = reverses_y ? height - 1 - y : y;
    if (orientation == 1) {
      std::memcpy(target + down * width * pixel, stored, width * pixel);
      continue;
    }
    for (int x = 0; x < width; ++x) {
      const size_t across = reverses_x ? width - 1 - x : x;
      const size_t place = swaps_sides(orientation) ? across * height + down : down * width + across;
      std::memcpy(target + place * pixel, stored + x * pixel, pixel);
    }
  }
}

}  // namespace kiln::video
