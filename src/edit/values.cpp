#include "edit/values.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "edit/nodes.h"

namespace kiln::edit {
namespace {

template <class T>
Extremes scan(const Tensor& tensor) {
  T least = std::numeric_limits<T>::max(), most = std::numeric_limits<T>::lowest();
  bool all_finite = true;
  const Tensor same = converted(tensor, data_type_of<T>());
  for (const T value : elements<T>(same)) {
    if (std::isfinite(value)) {
      least = std::min(least, value);
      most = std::max(most, value);
    } else {
      all_finite = false;
    }
  }
  return least <= most ? Extremes{least, most, all_finite} : Extremes{0, 0, all_finite};
}

}  // namespace

Tensor tensor_of(DataType type, const Shape& shape, const std::vector<double>& values) {
  return converted(make_tensor(shape, values), type);
}

Tensor filled(DataType type, const Shape& shape, double value) {
  return tensor_of(type, shape, std::vector<double>(element_count(shape), value));
}

Tensor identity_matrix(int64_t size) {
  Tensor matrix(DataType::float32, {size, size});
  for (int64_t row = 0; row < size; ++row) matrix.data<float>()[row * size + row] = 1;
  return matrix;
}

Tensor uniform_noise(const Shape& shape, double end, uint64_t seed) {
  Tensor noise(DataType::float32, shape);
  for (float& value : mutable_elements<float>(noise)) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;  // Knuth's MMIX generator
    value = static_cast<float>(static_cast<double>(seed >> 40) * 0x1p-24 * end);
  }
  return noise;
}

bool are_identical(const Tensor& a, const Tensor& b) {
  return type_of(a) == type_of(b) && (a.bytes() == 0 || std::memcmp(a.data(), b.data(), a.bytes()) == 0);
}

int64_t differing_elements(const Tensor& a, const Tensor& b) {
  const size_t size = size_of(a.type());
  int64_t count = 0;
  for (size_t at = 0; at < a.bytes(); at += size)
    count += std::memcmp(a.data<char>() + at, b.data<char>() + at, size) != 0 ? 1 : 0;
  return count;
}

Extremes extremes_of(const Tensor& tensor) {
  return tensor.type() == DataType::float32 ? scan<float>(tensor) : scan<double>(tensor);
}

Channels Channels::of(const Shape& tensor, int64_t axis, int64_t entries) {
  if (entries == 1) return {};
  axis = checked_axis(axis, tensor.size());
  if (entries == 0 || (tensor[axis] >= 0 && tensor[axis] != entries)) {
    fail("there are {} scales for an axis of {}", entries, tensor[axis]);
  }
  Channels channels{.count = entries, .shape = Shape(tensor.size() - axis, 1)};
  channels.shape[0] = entries;
  for (size_t later = axis + 1; later < tensor.size(); ++later) channels.run *= std::max<int64_t>(tensor[later], 1);
  return channels;
}

std::vector<double> channel_magnitudes(const Tensor& tensor, const Channels& channels) {
  std::vector<double> largest(channels.count);
  const std::vector<double> values = to_vector<double>(tensor);
  for (size_t index = 0; index < values.size(); ++index) {
    double& so_far = largest[channels.at(index)];
    if (std::isnan(values[index]) || std::abs(values[index]) > so_far) so_far = std::abs(values[index]);
  }
  return largest;
}

Tensor scaled(const Tensor& tensor, const Channels& channels, const std::vector<double>& factors,
              const std::vector<double>& offsets) {
  KILN_ASSERT(std::ssize(factors) == channels.count && std::ssize(offsets) == channels.count);
  std::vector<double> values = to_vector<double>(tensor);
  for (size_t index = 0; index < values.size(); ++index) {
    const size_t channel = channels.at(index);
    values[index] = (factors[channel] == 0 ? 0 : values[index] * factors[channel]) + offsets[channel];
  }
  return tensor_of(tensor.type(), tensor.shape(), values);
}

Tensor centred(const Tensor& integers, const Channels& channels, std::vector<double> zero_points) {
  for (double& point : zero_points) point = -point;
  return scaled(converted(integers, DataType::float64), channels, std::vector<double>(channels.count, 1), zero_points);
}

double largest_difference(const Tensor& a, const Tensor& b) {
  const std::vector<double> left = to_vector<double>(a), right = to_vector<double>(b);
  KILN_ASSERT(left.size() == right.size());
  double largest = 0;
  for (size_t index = 0; index < left.size(); ++index) {
    if (std::isnan(left[index]) != std::isnan(right[index])) return std::numeric_limits<double>::infinity();
    if (left[index] < right[index] || left[index] > right[index]) {
      largest = std::max(largest, std::abs(left[index] - right[index]));
    }
  }
  return largest;
}

}  // namespace kiln::edit
