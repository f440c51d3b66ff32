#include "vision/color.h"

#include <cmath>
#include <utility>

namespace kiln::vision {
namespace {

/// The shares of red and of blue in luma.
std::pair<double, double> luma_shares(const Frame& frame) {
  // Players take untagged video for HD where it is larger than PAL.
  const bool is_hd = frame.width >= 1280 || frame.height > 576;
  if (frame.matrix == ColorMatrix::bt2020) return {0.2627, 0.0593};
  if (frame.matrix == ColorMatrix::bt709 || (frame.matrix == ColorMatrix::automatic && is_hd)) return {0.2126, 0.0722};
  return {0.299, 0.114};
}

}  // namespace

YuvToRgb YuvToRgb::of(const Frame& frame) {
  const auto fixed = [](double value) { return static_cast<int32_t>(std::lround(value * (1 << bits))); };
  const auto [red, blue] = luma_shares(frame);
  const bool is_full = frame.range == ColorRange::full;
  const double chroma = is_full ? 2 : 2 * 255.0 / 224, green = 1 - red - blue;
  return {.black = is_full ? 0 : 16,
          .luma = fixed(is_full ? 1 : 255.0 / 219),
          .red_from_v = fixed(chroma * (1 - red)),
          .green_from_u = fixed(-chroma * (1 - blue) * blue / green),
          .green_from_v = fixed(-chroma * (1 - red) * red / green),
          .blue_from_u = fixed(chroma * (1 - blue))};
}

}  // namespace kiln::vision
