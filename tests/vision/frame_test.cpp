#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/tensor.h"
#include "vision/preprocess.h"

namespace kiln::vision {
namespace {

constexpr int width = 38, height = 22;

std::vector<uint8_t> random_bytes(size_t count) {
  std::mt19937 random(1);
  std::vector<uint8_t> bytes(count);
  std::generate(bytes.begin(), bytes.end(), random);
  return bytes;
}

std::vector<float> input_for(const Frame& frame, int bands = 1) {
  const PictureInput input{.size = {24, 32}};
  Tensor batch(input.type, input.shape(1));
  for (int band = 0; band < bands; ++band) Preprocessor(input, {}).write(frame, batch, 0, {band, bands});
  return to_vector<float>(batch);
}

TEST(Frame, PitchColourOrderAndBandsChangeNothing) {
  constexpr size_t pitch = 3 * width + 7;
  const std::vector<uint8_t> rgb = random_bytes(size_t{3} * width * height);
  std::vector<uint8_t> bgr(pitch * height);
  for (size_t pixel = 0; pixel < rgb.size() / 3; ++pixel) {
    std::reverse_copy(rgb.data() + 3 * pixel, rgb.data() + 3 * pixel + 3,
                      &bgr[pixel / width * pitch + pixel % width * 3]);
  }
  EXPECT_EQ(input_for({bgr.data(), width, height, pitch, PixelFormat::bgr}, 5), input_for({rgb.data(), width, height}));
}

/// `red` and `blue` are the standard's shares of those colours in luma.
void expect_colours(Frame frame, double red, double blue) {
  frame.format = PixelFormat::nv12;
  frame.pitch = frame.width + 10;
  const std::vector<uint8_t> planes = random_bytes(frame.pitch * frame.height * 3 / 2);
  frame.data = planes.data();
  const bool is_full = frame.range == ColorRange::full;
  std::vector<uint8_t> scratch;
  for (int y = 0; y < frame.height; ++y) {
    const uint8_t* rgb = color_row(frame, y, scratch);
    for (int x = 0; x < frame.width; ++x) {
      const uint8_t* pair = &planes[(frame.height + y / 2) * frame.pitch + (x - x % 2)];
      const int level = planes[y * frame.pitch + x];
      const double luma = is_full ? level / 255.0 : std::max(0, level - 16) / 219.0;
      const double b = luma + 2 * (1 - blue) * (pair[0] - 128) / (is_full ? 255 : 224);
      const double r = luma + 2 * (1 - red) * (pair[1] - 128) / (is_full ? 255 : 224);
      const double g = (luma - red * r - blue * b) / (1 - red - blue);
      for (const double expected : {r, g, b}) ASSERT_NEAR(*rgb++, 255 * std::clamp(expected, 0.0, 1.0), 0.51);
    }
  }
}

TEST(Frame, Nv12FollowsItsMatrixAndRange) {
  for (const ColorRange range : {ColorRange::limited, ColorRange::full}) {
    expect_colours({.width = 720, .height = 4, .range = range}, 0.299, 0.114);
    expect_colours({.width = 1280, .height = 4, .range = range}, 0.2126, 0.0722);
    expect_colours({.width = 1280, .height = 4, .matrix = ColorMatrix::bt601, .range = range}, 0.299, 0.114);
    expect_colours({.width = 40, .height = 4, .matrix = ColorMatrix::bt709, .range = range}, 0.2126, 0.0722);
    expect_colours({.width = 40, .height = 4, .matrix = ColorMatrix::bt2020, .range = range}, 0.2627, 0.0593);
  }
}

TEST(Frame, AnImpossibleOneIsRefused) {
  const uint8_t pixel = 0;
  EXPECT_THROW(check_frame({nullptr, width, height}), Error);
  EXPECT_THROW(check_frame({&pixel, 0, height}), Error);
  EXPECT_THROW(check_frame({&pixel, width, height, width}), Error);
  EXPECT_THROW(check_frame({&pixel, width + 1, height, 0, PixelFormat::nv12}), Error);
}

}  // namespace
}  // namespace kiln::vision
