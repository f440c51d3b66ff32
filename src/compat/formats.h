#pragma once

#include "engine/recipe.h"
#include "kiln/tensorrt.h"

// A format moves the channel axis, and pads it to whole vectors. Kiln's engine has the shape that results, the stored
// one. TensorRT's calls have the model's own, the logical one.
namespace kiln::trt {

struct FormatTraits {
  std::string_view name;
  int spatial_axes = 2;  ///< those behind the channels
  int components = 1;
  /// Whether each vector of channels has planes of its own, as in [N, C/4, H, W, 4]. Else the channels come last.
  bool is_planar = false;
};

/// Throws Error for a value that is no Format.
const FormatTraits& traits_of(const PortLayout& layout);

/// Linear where that is allowed. Throws Error where Kiln has none of them.
Format chosen_format(uint32_t allowed);

/// In the logical shape. Throws Error where the rank is too low for the format.
int channel_axis(const PortLayout& layout, size_t logical_rank);

Shape stored_shape(const PortLayout& layout, Shape logical);
Shape logical_shape(const PortLayout& layout, Shape stored);
/// For each logical axis, in vectors.
Shape logical_strides(const PortLayout& layout, const Shape& logical);

}  // namespace kiln::trt
