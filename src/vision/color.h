#pragma once

#include <cstdint>

#include "kiln/detector.h"

namespace kiln::vision {

/// Turns Y, U and V into red, green and blue, in fixed point. letterbox.cuh has the same struct.
struct YuvToRgb {
  static constexpr int bits = 20, neutral = 128;

  int32_t black, luma, red_from_v, green_from_u, green_from_v, blue_from_u;

  static YuvToRgb of(const Frame& frame);
};

/// Each colour's share of BT.601 luma, in fixed point.
namespace grey_weights {
constexpr int bits = 15, red = 9798, green = 19235, blue = 3735;
}  // namespace grey_weights

}  // namespace kiln::vision
