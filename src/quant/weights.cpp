#include "quant/weights.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "base/tensor_copy.h"
#include "quant/range_table.h"

namespace kiln {
namespace {

/// How far from a whole number of steps the rounding of float arithmetic may leave a dequantized weight.
constexpr float grid_tolerance = 1e-3F;

/// Rounds small numbers to the nearest even without a call, which matters since every new shape rounds all weights.
float rounded(float value) {
  constexpr float no_fraction_left = 0x1.8p23F;
  return (value + no_fraction_left) - no_fraction_left;
}

/// NaN where any value is.
float largest_magnitude(std::span<const float> values) {
  // Magnitudes order as their bits do.
  constexpr uint32_t all_but_sign = 0x7fffffffU;
  uint32_t largest = 0;
  for (const float value : values) largest = std::max(largest, std::bit_cast<uint32_t>(value) & all_but_sign);
  return std::bit_cast<float>(largest);
}

/// Whether a filter's largest magnitude can be divided into steps. One that cannot is as good as all zeros.
bool has_steps(float largest) { return std::isnormal(largest / (int8_limit + 1)); }

void store_steps(std::span<const float> filter, float step, int8_t* steps) {
  const float inverse = 1 / step;
  for (size_t i = 0; i < filter.size(); ++i) steps[i] = static_cast<int8_t>(rounded(filter[i] * inverse));
}

bool lies_on_grid(std::span<const float> filter, float step, float most_steps = int8_limit) {
  const float inverse = 1 / step;
  return std::all_of(filter.begin(), filter.end(), [&](float weight) {
    const float steps = weight * inverse;
    return std::abs(steps - rounded(steps)) <= grid_tolerance && rounded(steps) <= most_steps;
  });
}

/// The largest weight is some whole number of steps, most often 127. Only -128 has no opposite, so a filter that
/// reaches +128, as one scaled by a negative factor may, takes a negative step. With a zero point a filter may reach
/// 255 steps, which int8 cannot hold: it is rounded anew, unless it is wanted `exactly`.
std::optional<float> find_step(std::span<const float> filter, float largest, bool exactly) {
  for (int count = int8_limit; count > 0; --count) {
    const float step = largest / static_cast<float>(count);
    if (lies_on_grid(filter, step)) return step;
  }
  for (const float step : {largest / (int8_limit + 1), -largest / (int8_limit + 1)}) {
    if (lies_on_grid(filter, step)) return step;
  }
  for (int count = int8_limit + 1; !exactly && count <= UINT8_MAX; ++count) {
    if (lies_on_grid(filter, largest / static_cast<float>(count), UINT8_MAX)) return largest / int8_limit;
  }
  return std::nullopt;
}

Int8Weights zeros_for(const Tensor& weights, const Tensor& bias) {
  return {Tensor(DataType::int8, weights.shape()), Tensor(DataType::float32, bias.shape()), copy_of(bias)};
}

/// A value for each weight of a filter, from a value for each channel.
std::vector<float> for_each_tap(const float* channels, int64_t count, int64_t taps) {
  std::vector<float> values(count * taps);
  for (int64_t c = 0; c < count; ++c) std::fill_n(&values[c * taps], taps, channels[c]);
  return values;
}

/// Sums in lanes, which the compiler can vectorize without changing the result.
template <class T>
float dot(const T* a, const std::vector<float>& b) {
  constexpr size_t lane_count = 16;
  std::array<float, lane_count> lanes{};
  size_t i = 0;
  for (; i + lane_count <= b.size(); i += lane_count) {
    for (size_t lane = 0; lane < lane_count; ++lane) lanes[lane] += static_cast<float>(a[i + lane]) * b[i + lane];
  }
  for (; i < b.size(); ++i) lanes[0] += static_cast<float>(a[i]) * b[i];
  return std::accumulate(lanes.begin(), lanes.end(), 0.0F);
}

}  // namespace

std::optional<Int8Weights> quantize_weights(const Tensor& weights, const Tensor& bias, const ChannelCoding& input) {
  const int64_t filters = weights.shape()[0];
  const int64_t channels = weights.shape()[1];
  const int64_t size = weights.count() / filters;
  const int64_t filters_per_group = filters / (std::ssize(input.scales) / channels);
  std::vector<float> mean_codes(input.scales.size());
  for (size_t c = 0; c < mean_codes.size(); ++c) mean_codes[c] = input.means[c] / input.scales[c] + input.zeros[c];

  Int8Weights result = zeros_for(weights, bias);
  std::vector<float> scales, means, codes;
  std::vector<float> filter(size);
  for (int64_t k = 0; k < filters; ++k) {
    if (k % filters_per_group == 0) {
      const int64_t first = k / filters_per_group * channels;
      scales = for_each_tap(&input.scales[first], channels, size / channels);
      means = for_each_tap(&input.means[first], channels, size / channels);
      codes = for_each_tap(&mean_codes[first], channels, size / channels);
    }
    const float* floats = weights.data<float>() + k * size;
    std::transform(scales.begin(), scales.end(), floats, filter.begin(), std::multiplies());
    const float largest = largest_magnitude(filter);
    if (!std::isfinite(largest)) return std::nullopt;
    if (!has_steps(largest)) continue;
    const float step = largest / int8_limit;
    int8_t* steps = result.values.data<int8_t>() + k * size;
    store_steps(filter, step, steps);
    result.scales.data<float>()[k] = step;
    result.bias.data<float>()[k] += dot(floats, means) - step * dot(steps, codes);
  }
  return result;
}

std::optional<Int8Weights> recover_weights(const Tensor& weights, const Tensor& bias, float input_scale, bool exactly) {
  const int64_t filters = weights.shape()[0];
  const int64_t size = weights.count() / filters;
  Int8Weights result = zeros_for(weights, bias);
  for (int64_t k = 0; k < filters; ++k) {
    const std::span<const float> filter = elements<float>(weights).subspan(k * size, size);
    const float largest = largest_magnitude(filter);
    if (!std::isfinite(largest)) return std::nullopt;
    if (!has_steps(largest)) continue;
    const std::optional<float> step = find_step(filter, largest, exactly);
    if (!step) return std::nullopt;
    result.scales.data<float>()[k] = *step * input_scale;
    store_steps(filter, *step, result.values.data<int8_t>() + k * size);
  }
  return result;
}

}  // namespace kiln
