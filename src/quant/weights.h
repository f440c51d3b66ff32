#pragma once

#include <optional>
#include <vector>

#include "base/tensor.h"

namespace kiln {

struct Int8Weights {
  Tensor values;  ///< int8, in the shape of the float weights
  Tensor scales;  ///< float32 [K]: what one unit of a filter's integer sum is worth
  Tensor bias;    ///< float32 [K]
};

/// How each channel of a convolution's input is held: see ValueScale.
struct ChannelCoding {
  std::vector<float> scales, zeros, means;
};

/// Rounds a convolution's weights, filter by filter, after they have absorbed the scale of each input channel. The bias
/// absorbs the zero points, and what the rounding adds at the input's mean. Nothing where a weight is not finite.
std::optional<Int8Weights> quantize_weights(const Tensor& weights, const Tensor& bias, const ChannelCoding& input);

/// The integers behind weights that were dequantized. Nothing unless each filter is a multiple of 8-bit values: with
/// `exactly`, of those that int8 holds.
std::optional<Int8Weights> recover_weights(const Tensor& weights, const Tensor& bias, float input_scale, bool exactly);

}  // namespace kiln
