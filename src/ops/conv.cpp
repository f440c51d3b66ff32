#include "ops/conv.h"

#include <array>

#include "ops/movement.h"
#include "ops/support.h"

namespace kiln {
namespace {

/// Output positions are computed this many at a time, which lets the compiler keep their sums in vector registers.
constexpr int64_t block_length = 32;
constexpr int64_t no_source = -1;

template <class T>
using Block = std::array<T, block_length>;

struct Geometry {
  const Window& window;
  int64_t groups;
  bool transposed = false;

  /// The input position along `axis` that feeds `output` through `tap`. It may lie outside the input.
  int64_t source(size_t axis, int64_t output, int64_t tap) const {
    const int64_t shift = tap * window.dilations[axis] - window.pads_begin[axis];
    const int64_t stride = window.strides[axis];
    if (!transposed) return output * stride + shift;
    return (output - shift) % stride == 0 ? (output - shift) / stride : no_source;
  }

  int64_t source_offset(const Shape& input_sizes, const Shape& output, const Shape& tap) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < input_sizes.size(); ++axis) {
      const int64_t position = source(axis, output[axis], tap[axis]);
      if (position < 0 || position >= input_sizes[axis]) return no_source;
      offset = offset * input_sizes[axis] + position;
    }
    return offset;
  }

  /// For each tap, where in a channel of the input the next block of outputs reads. Moves `output` past the block.
  std::vector<Block<int64_t>> sources(const Shape& input_sizes, const Shape& output_sizes, Shape& output) const {
    std::vector<Block<int64_t>> offsets(element_count(window.kernel));
    Shape tap(window.kernel.size());
    for (int64_t i = 0; i < block_length; ++i, next_index(output, output_sizes)) {
      for (Block<int64_t>& of_tap : offsets) {
        of_tap[i] = source_offset(input_sizes, output, tap);
        next_index(tap, window.kernel);
      }
    }
    return offsets;
  }
};

/// Fills a row for each channel and tap. `channel` is the first of the group.
template <class T>
void gather_patches(const T* channel, int64_t plane, const std::vector<Block<int64_t>>& sources,
                    std::vector<Block<T>>& patches) {
  for (auto row = patches.begin(); row != patches.end(); channel += plane) {
    for (const Block<int64_t>& offsets : sources) {
      for (int64_t i = 0; i < block_length; ++i) (*row)[i] = offsets[i] == no_source ? 0 : channel[offsets[i]];
      ++row;
    }
  }
}

template <class T>
Block<T> weighted_sum(const T* weights, const std::vector<Block<T>>& patches) {
  Block<T> sums{};
  for (const Block<T>& row : patches) {
    const T weight = *weights++;
#pragma GCC unroll 32
    for (int64_t i = 0; i < block_length; ++i) sums[i] += weight * row[i];
  }
  return sums;
}

/// `weights` is [K, C / groups, ...]. Adds no bias.
template <class T>
void convolve(const Geometry& geometry, const Tensor& x, const Tensor& weights, Tensor& y) {
  const Shape input_sizes = spatial_sizes(x.shape());
  const Shape output_sizes = spatial_sizes(y.shape());
  const int64_t input_plane = element_count(input_sizes);
  const int64_t output_plane = element_count(output_sizes);
  const int64_t group_inputs = x.shape()[1] / geometry.groups;
  const int64_t group_outputs = y.shape()[1] / geometry.groups;
  const int64_t filter_size = weights.count() / y.shape()[1];
  std::vector<Block<T>> patches(filter_size);
  Shape position(output_sizes.size());
  for (int64_t first = 0; first < output_plane; first += block_length) {
    const std::vector<Block<int64_t>> sources = geometry.sources(input_sizes, output_sizes, position);
    for (int64_t group = 0; group < x.shape()[0] * geometry.groups; ++group) {
      gather_patches(x.data<T>() + group * group_inputs * input_plane, input_plane, sources, patches);
      for (int64_t channel = group * group_outputs; channel < (group + 1) * group_outputs; ++channel) {
        const Block<T> sums = weighted_sum(weights.data<T>() + channel % y.shape()[1] * filter_size, patches);
        T* target = y.data<T>() + channel * output_plane + first;
        std::copy_n(sums.begin(), std::min(block_length, output_plane - first), target);
      }
    }
  }
}

/// y = y * scale + bias, by channel. `scale` may be null.
void finish_channels(Tensor& y, const Tensor& bias, const Tensor& scale = {}) {
  const AxisSplit split(y.shape(), 1);
  auto* value = y.data<float>();
  for (int64_t plane = 0; plane < split.outer * split.size; ++plane) {
    const float gain = scale ? scale.data<float>()[plane % split.size] : 1;
    const float shift = bias.data<float>()[plane % split.size];
    for (int64_t i = 0; i < split.inner; ++i, ++value) *value = *value * gain + shift;
  }
}

/// Checks what the three convolutions share, and gives the number of output channels.
int64_t checked_channels(const Geometry& geometry, TensorTypes inputs, DataType operand_type) {
  const Shape& x = inputs[0].shape;
  const Shape& weights = inputs[1].shape;
  require_type(inputs[0], operand_type);
  require_type(inputs[1], operand_type);
  const int64_t groups = geometry.groups;
  const bool filters_fit = x.size() == weights.size() && spatial_sizes(weights) == geometry.window.kernel &&
                           inputs[1].count() > 0 && groups > 0 && weights[0] % groups == 0;
  if (!filters_fit || x[1] != (geometry.transposed ? weights[0] : weights[1] * groups)) {
    fail("weights of shape {} in {} group(s) do not suit an input of shape {}", to_string(weights), groups,
         to_string(x));
  }
  const int64_t channels = geometry.transposed ? weights[1] * groups : weights[0];
  for (const TensorType& vector : inputs.subspan(2)) {
    require_type(vector, DataType::float32);
    require_shape(vector, {channels}, "a bias");
  }
  return channels;
}

TensorType result_type(const Geometry& geometry, TensorTypes inputs, DataType operand_type) {
  const Window& window = geometry.window;
  const int64_t channels = checked_channels(geometry, inputs, operand_type);
  Shape shape = with_size(inputs[0].shape, 1, channels);
  for (int axis = 0; axis < static_cast<int>(window.kernel.size()); ++axis) {
    int64_t& size = shape[axis + 2];
    if (geometry.transposed) {
      size = element_count({size, window.strides[axis]}) - window.strides[axis] + 1 +
             (window.kernel[axis] - 1) * window.dilations[axis] - window.pads_begin[axis] - window.pads_end[axis];
      if (size < 0) fail("the pads crop more than the whole output");
    } else {
      size = window.output_size(axis, size);
    }
  }
  return {DataType::float32, shape};
}

/// Each position of `tensor` is multiplied by every weight once.
int64_t flops_over(const TensorType& tensor, const TensorType& weights) {
  return 2 * (tensor.count() / tensor.shape[1]) * weights.count();
}

std::string describe_filter(const Window& window, int64_t groups) {
  return fmt::format("{} groups {}", window.describe(), groups);
}

}  // namespace

std::string Conv::describe() const { return describe_filter(window, groups); }

std::vector<TensorType> Conv::infer(TensorTypes inputs) const {
  require_input_count(inputs, 3);
  return {result_type({window, groups}, inputs, DataType::float32)};
}

int64_t Conv::flops(TensorTypes inputs) const { return flops_over(infer(inputs)[0], inputs[1]); }

void Conv::eval(Tensors inputs, std::span<Tensor> outputs) const {
  convolve<float>({window, groups}, inputs[0], inputs[1], outputs[0]);
  finish_channels(outputs[0], inputs[2]);
}

std::string Int8Conv::describe() const {
  return fmt::format("{} zero {}", describe_filter(window, groups), input_zero);
}

std::vector<TensorType> Int8Conv::infer(TensorTypes inputs) const {
  require_input_count(inputs, 4);
  return {result_type({window, groups}, inputs, DataType::int8)};
}

int64_t Int8Conv::flops(TensorTypes inputs) const { return flops_over(infer(inputs)[0], inputs[1]); }

void Int8Conv::eval(Tensors inputs, std::span<Tensor> outputs) const {
  // Doubles hold every sum exactly.
  Tensor x = converted(inputs[0], DataType::float64);
  for (double& value : mutable_elements<double>(x)) value -= input_zero;
  Tensor sums(DataType::float64, outputs[0].shape());
  convolve<double>({window, groups}, x, converted(inputs[1], DataType::float64), sums);
  assign(outputs[0], sums);
  finish_channels(outputs[0], inputs[2], inputs[3]);
}

std::string ConvTranspose::describe() const { return describe_filter(window, groups); }

std::vector<TensorType> ConvTranspose::infer(TensorTypes inputs) const {
  require_input_count(inputs, 3);
  return {result_type({window, groups, true}, inputs, DataType::float32)};
}

int64_t ConvTranspose::flops(TensorTypes inputs) const { return flops_over(inputs[0], inputs[1]); }

void ConvTranspose::eval(Tensors inputs, std::span<Tensor> outputs) const {
  const Shape& shape = inputs[1].shape();
  const Tensor by_group = inputs[1].reshaped({groups, shape[0] / groups, shape[1], element_count(window.kernel)});
  const Tensor by_output = Op(Transpose{{0, 2, 1, 3}}).eval({&by_group, 1})[0];
  convolve<float>({window, groups, true}, inputs[0], by_output, outputs[0]);
  finish_channels(outputs[0], inputs[2]);
}

}  // namespace kiln
