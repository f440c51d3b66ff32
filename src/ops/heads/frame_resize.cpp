#include "ops/heads/frame_resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kiln {
namespace {

constexpr int colors = 3;

constexpr int weight_one = 1 << 11;
// The 22 bits of the two weights go in three steps, so that each product fits a 16-bit vector lane.
constexpr int across_shift = 4, down_shift = 16, final_shift = 2;

// NOLINTNEXTLINE(bugprone-incorrect-roundings): it is never negative, and lround() would not be vectorized
float nearest_level(float value) { return static_cast<float>(static_cast<int>(std::clamp(value, 0.F, 255.F) + 0.5F)); }

float filter_weight(Interpolation interpolation, float distance) {
  const float x = std::abs(distance);
  if (interpolation == Interpolation::linear_antialiased) return std::max(1 - x, 0.F);
  const float a = interpolation == Interpolation::cubic ? -0.75F : -0.5F;
  return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

}  // namespace

LinearTaps LinearTaps::of(const PlacedAxis& axis, int index) {
  const auto position = static_cast<float>((index + 0.5) * axis.step - 0.5);
  const float whole = std::floor(position);
  const auto first = static_cast<int>(whole);
  const auto second_weight = static_cast<int16_t>(std::lrint((position - whole) * weight_one));
  return {.first = std::clamp(first, 0, axis.size - 1),
          .second = std::clamp(second_weight == 0 ? first : first + 1, 0, axis.size - 1),
          .first_weight = static_cast<int16_t>(weight_one - second_weight),
          .second_weight = second_weight};
}

FrameResizer::FrameResizer(const PlacedFrame& frame, Interpolation interpolation, int begin, int end)
    : frame_(frame),
      interpolation_(interpolation),
      pixel_bytes_(frame.chroma != nullptr ? colors : frame.pixel_bytes),
      color_at_(frame.chroma != nullptr ? std::array{0, 1, 2} : std::to_array(frame.color_at)),
      result_(static_cast<size_t>(end - begin) * colors) {
  if (interpolation == Interpolation::linear) {
    for (int x = begin; x < end; ++x) taps_.push_back(LinearTaps::of(frame.across, x));
  } else {
    for (int x = begin; x < end; ++x) windows_.push_back(window_of(frame.across, x));
    constexpr double widest_filter = 4;
    filtered_lines_.resize(static_cast<size_t>(widest_filter * std::max(frame.down.step, 1.0)) + 2);
  }
}

const uint8_t* FrameResizer::row(int y) {
  interpolation_ == Interpolation::linear ? blend_linear(y) : blend_filtered(y);
  return result_.data();
}

const uint8_t* FrameResizer::source_row(int y) {
  const int32_t* places = frame_.row_places;
  const uint8_t* pixels = frame_.pixels + (places != nullptr ? places[y] : y) * frame_.pitch;
  if (frame_.chroma == nullptr) return pixels;

  const uint8_t* chroma = frame_.chroma + (places != nullptr ? places[frame_.down.size + y / 2] : y / 2) * frame_.pitch;
  const auto to_byte = [](int value) {
    return static_cast<uint8_t>(std::clamp((value + (1 << (YuvToRgb::bits - 1))) >> YuvToRgb::bits, 0, 255));
  };
  const YuvToRgb yuv = frame_.yuv;
  const int width = frame_.across.size;
  converted_.resize(static_cast<size_t>(width) * colors);
  uint8_t* rgb = converted_.data();
  for (int x = 0; x < width; ++x, rgb += colors) {
    const int grey = std::max(0, pixels[x] - yuv.black) * yuv.luma;
    const int u = chroma[x & ~1] - YuvToRgb::neutral, v = chroma[x | 1] - YuvToRgb::neutral;
    rgb[0] = to_byte(grey + yuv.red_from_v * v);
    rgb[1] = to_byte(grey + yuv.green_from_u * u + yuv.green_from_v * v);
    rgb[2] = to_byte(grey + yuv.blue_from_u * u);
  }
  return converted_.data();
}

const int16_t* FrameResizer::linear_line(int y) {
  Line<int16_t>& line = linear_lines_[y % 2];
  if (line.y == y) return line.samples.data();
  line.y = y;
  line.samples.resize(result_.size());
  const uint8_t* source = source_row(y);
  const std::array color_at = color_at_;
  const int64_t pixel_bytes = pixel_bytes_;
  int16_t* samples = line.samples.data();
  for (const LinearTaps taps : taps_) {
    const uint8_t *left = source + taps.first * pixel_bytes, *right = source + taps.second * pixel_bytes;
#pragma GCC unroll 3
    for (const int at : color_at) {
      *samples++ =
          static_cast<int16_t>((left[at] * taps.first_weight + right[at] * taps.second_weight) >> across_shift);
    }
  }
  return line.samples.data();
}

void FrameResizer::blend_linear(int y) {
  const LinearTaps taps = LinearTaps::of(frame_.down, y);
  const int16_t *above = linear_line(taps.first), *below = linear_line(taps.second);
  uint8_t* result = result_.data();
  const size_t count = result_.size();
  for (size_t i = 0; i < count; ++i) {
    const int sum = ((above[i] * taps.first_weight) >> down_shift) + ((below[i] * taps.second_weight) >> down_shift);
    result[i] = static_cast<uint8_t>((sum + (1 << (final_shift - 1))) >> final_shift);
  }
}

FrameResizer::Window FrameResizer::window_of(const PlacedAxis& axis, int index) const {
  // Pillow widens its filter when it shrinks a picture, and cuts it at the edge.
  const bool is_pillow = interpolation_ != Interpolation::cubic;
  const double width = is_pillow ? std::max(axis.step, 1.0) : 1;
  const double reach = interpolation_ == Interpolation::linear_antialiased ? width : 2 * width;
  const double centre = (index + 0.5) * axis.step;
  auto first = static_cast<int>(std::floor(centre - reach + 0.5));
  auto end = static_cast<int>(std::floor(centre + reach + 0.5));
  if (is_pillow) {
    first = std::max(first, 0);
    end = std::min(end, axis.size);
  }
  Window window{first};
  for (int at = first; at < end; ++at) {
    window.weights.push_back(filter_weight(interpolation_, static_cast<float>((at + 0.5 - centre) / width)));
  }
  const float total = std::accumulate(window.weights.begin(), window.weights.end(), 0.F);
  for (float& weight : window.weights) weight /= total;
  return window;
}

const float* FrameResizer::filtered_line(int y) {
  Line<float>& line = filtered_lines_[y % filtered_lines_.size()];
  if (line.y == y) return line.samples.data();
  line.y = y;
  line.samples.resize(result_.size());
  const uint8_t* source = source_row(y);
  float* samples = line.samples.data();
  for (const Window& window : windows_) {
    std::array<float, colors> sums{};
    for (int x = window.first; const float weight : window.weights) {
      const uint8_t* pixel = source + int64_t{std::clamp(x++, 0, frame_.across.size - 1)} * pixel_bytes_;
#pragma GCC unroll 3
      for (int c = 0; c < colors; ++c) sums[c] += weight * static_cast<float>(pixel[color_at_[c]]);
    }
    // Pillow rounds between its two passes.
    for (const float sum : sums) *samples++ = interpolation_ == Interpolation::cubic ? sum : nearest_level(sum);
  }
  return line.samples.data();
}

void FrameResizer::blend_filtered(int y) {
  const Window window = window_of(frame_.down, y);
  sums_.assign(result_.size(), 0);
  for (int at = window.first; const float weight : window.weights) {
    const float* line = filtered_line(std::clamp(at++, 0, frame_.down.size - 1));
    for (size_t i = 0; i < sums_.size(); ++i) sums_[i] += weight * line[i];
  }
  std::transform(sums_.begin(), sums_.end(), result_.begin(), nearest_level);
}

}  // namespace kiln
