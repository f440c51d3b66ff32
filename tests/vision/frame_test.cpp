#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/mask.h"
#include "engine/queue.h"
#include "heads/preprocessing.h"
#include "vision/frame_upload.h"

namespace kiln::vision {
namespace {

constexpr int width = 38, height = 22;

std::vector<uint8_t> random_bytes(size_t count) {
  std::mt19937 random(1);
  std::vector<uint8_t> bytes(count);
  std::generate(bytes.begin(), bytes.end(), random);
  return bytes;
}

heads::HeadSpec taking(heads::Size size, ResizeMode resize) {
  return {heads::ModelInputs::of({{"x", DataType::uint8, {1, size.height, size.width, 3}}}),
          heads::with_plain_preprocessing({.resize = resize}, DataType::uint8)};
}

std::vector<uint8_t> input_for(const Frame& frame, heads::Size size = {24, 32}) {
  return to_vector<uint8_t>(model_inputs_for(taking(size, ResizeMode::letterbox), frame).at(0));
}

TEST(Frame, PitchColourOrderAndAlphaChangeNothing) {
  constexpr size_t pitch = 4 * width + 7;
  const std::vector<uint8_t> rgb = random_bytes(size_t{3} * width * height);
  for (const PixelFormat format : {PixelFormat::bgr, PixelFormat::rgba, PixelFormat::bgra}) {
    const size_t step = format == PixelFormat::bgr ? 3 : 4;
    std::vector<uint8_t> other(pitch * height, 99);
    for (size_t at = 0; at < rgb.size(); ++at) {
      const size_t pixel = at / 3, color = format == PixelFormat::rgba ? at % 3 : 2 - at % 3;
      other[pixel / width * pitch + pixel % width * step + color] = rgb[at];
    }
    EXPECT_EQ(input_for({other.data(), width, height, pitch, format}), input_for({rgb.data(), width, height}));
  }
}

TEST(Frame, AGreyOneHasThreeEqualColours) {
  const std::vector<uint8_t> grey = random_bytes(size_t{width} * height);
  std::vector<uint8_t> rgb;
  for (const uint8_t level : grey) rgb.insert(rgb.end(), 3, level);
  EXPECT_EQ(input_for({grey.data(), width, height, 0, PixelFormat::grey}), input_for({rgb.data(), width, height}));
}

/// `red` and `blue` are the standard's shares of those colours in luma.
void expect_colours(Frame frame, double red, double blue) {
  frame.format = PixelFormat::nv12;
  frame.pitch = frame.width + 10;
  const std::vector<uint8_t> planes = random_bytes(frame.pitch * frame.height * 3 / 2);
  frame.data = planes.data();
  const bool is_full = frame.range == ColorRange::full;
  const std::vector<uint8_t> seen = input_for(frame, {frame.width, frame.height});
  const uint8_t* rgb = seen.data();
  for (int y = 0; y < frame.height; ++y) {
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
    expect_colours({.width = 720, .height = 6, .range = range}, 0.299, 0.114);
    expect_colours({.width = 1280, .height = 6, .range = range}, 0.2126, 0.0722);
    expect_colours({.width = 1280, .height = 6, .matrix = ColorMatrix::bt601, .range = range}, 0.299, 0.114);
    expect_colours({.width = 40, .height = 6, .matrix = ColorMatrix::bt709, .range = range}, 0.2126, 0.0722);
    expect_colours({.width = 40, .height = 6, .matrix = ColorMatrix::bt2020, .range = range}, 0.2627, 0.0593);
  }
}

TEST(Frame, AnImpossibleOneIsRefused) {
  const uint8_t pixel = 0;
  const auto check_frame = [queue = make_queue({})](const Frame& frame) { vision::check_frame(frame, *queue); };
  EXPECT_THROW(check_frame({nullptr, width, height}), Error);
  EXPECT_THROW(check_frame({&pixel, 0, height}), Error);
  EXPECT_THROW(check_frame({&pixel, width, height, width}), Error);
  EXPECT_THROW(check_frame({&pixel, width + 1, height, 0, PixelFormat::nv12}), Error);
}

TEST(FrameUpload, SendsOnlyTheRowsThatAreBlended) {
  const std::vector<uint8_t> pixels(size_t{1920} * 1080 * 3);
  FrameUpload upload(1);
  upload.add_frame({pixels.data(), 1920, 1080}, heads::place(taking({640, 640}, ResizeMode::letterbox), {1920, 1080}),
                   Interpolation::linear, true);
  EXPECT_LT(upload.bytes(), pixels.size() * 0.35);
}

TEST(Mask, ARunGoesOnFromOneColumnToTheNext) {
  const Mask mask = mask_from_edges({1, 3, 3, 4}, 2, 3);
  EXPECT_EQ(mask.counts, (std::vector<uint32_t>{1, 3, 2}));
  EXPECT_EQ(mask.bitmap(), (std::vector<uint8_t>{0, 1, 1, 0, 1, 0}));
}

}  // namespace
}  // namespace kiln::vision
