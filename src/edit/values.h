#pragma once

#include <vector>

#include "base/tensor.h"

/// Work on whole tensors, which may be a model's weights.
namespace kiln::edit {

/// Converted to `type`.
Tensor tensor_of(DataType type, const Shape& shape, const std::vector<double>& values);
Tensor filled(DataType type, const Shape& shape, double value);
Tensor identity_matrix(int64_t size);
/// Seeded float32 values from 0 up to, but without, `end`.
Tensor uniform_noise(const Shape& shape, double end, uint64_t seed);

/// Equal types, shapes and bits.
bool are_identical(const Tensor& a, const Tensor& b);

/// Of tensors with one type and shape, by their bits.
int64_t differing_elements(const Tensor& a, const Tensor& b);

struct Extremes {
  double least = 0, most = 0;  ///< of the finite elements; 0 where there are none
  bool all_finite = true;

  double magnitude() const { return std::max(-least, most); }
};
Extremes extremes_of(const Tensor& tensor);

/// Which entry of a quantizer's scale each element of a tensor has.
struct Channels {
  int64_t count = 1;
  int64_t run = 1;  ///< elements in a row that share an entry
  Shape shape;      ///< that broadcasts the entries over the tensor

  /// Throws Error unless there is one entry, or one for each place along `axis`.
  static Channels of(const Shape& tensor, int64_t axis, int64_t entries);
  size_t at(size_t element) const { return element / run % count; }
};

/// The largest magnitude in each channel; NaN where a channel has one.
std::vector<double> channel_magnitudes(const Tensor& tensor, const Channels& channels);
/// `tensor * factor + offset` by channel, in its own type. A factor of 0 also clears infinities and NaNs.
Tensor scaled(const Tensor& tensor, const Channels& channels, const std::vector<double>& factors,
              const std::vector<double>& offsets);
/// `integers - zero_points` by channel, as float64.
Tensor centred(const Tensor& integers, const Channels& channels, std::vector<double> zero_points);

/// Of tensors with equally many elements. NaN matches only NaN.
double largest_difference(const Tensor& a, const Tensor& b);

}  // namespace kiln::edit
