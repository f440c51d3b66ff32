#pragma once

#include <vector>

#include "kiln/engine_types.h"

namespace kiln::heads {

/// The longest side of a picture, which is also JPEG's limit.
constexpr int max_picture_side = 65535;

struct Size {
  int width = 0, height = 0;

  auto operator<=>(const Size&) const = default;
};

/// What a model wants in one of its inputs.
enum class InputRole {
  picture,
  frame_size,    ///< the frame's width and height
  scale_factor,  ///< resized over original, height first
  input_size,    ///< the input's height and width
  pixel_mask,    ///< 1 for each pixel
  unknown,
};

/// A model's inputs, of which one takes pictures.
struct ModelInputs {
  std::vector<TensorInfo> ports;
  std::vector<InputRole> roles;
  size_t picture = 0;
  DataType type = DataType::float32;
  int channels = 3;  ///< or 1, for grey
  bool channels_last = false, has_batch_axis = true;
  Size size, min_size, max_size;  ///< the first is the one that the engine was tuned for
  int min_batch = 1, batch = 1, max_batch = 1;

  static bool has_picture(const std::vector<TensorInfo>& ports);
  /// Throws Error where no input takes pictures.
  static ModelInputs of(std::vector<TensorInfo> ports);

  bool has(InputRole role) const;
  /// Throws Error, naming it, for an input that Kiln cannot fill.
  void require_known_roles() const;
  /// Each input's shape for `pictures` of `canvas`.
  std::vector<Shape> shapes(int pictures, Size canvas) const;
};

}  // namespace kiln::heads
