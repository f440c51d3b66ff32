#include "ops/import/convolution.h"

#include "ops/conv.h"
#include "ops/import/activation.h"
#include "ops/import/table.h"
#include "ops/import/window.h"
#include "ops/resample.h"
#include "ops/support.h"

namespace kiln::importing {
namespace {

Shape filter_sizes(OnnxNode& node, Term weights) {
  Shape sizes = spatial_sizes(weights.shape());
  const Shape stated = node.integers("kernel_shape").value_or(sizes);
  if (stated != sizes)
    fail("kernel_shape is {}, but the weights are {}", to_string(stated), to_string(weights.shape()));
  return sizes;
}

int64_t group_count(OnnxNode& node) {
  const int64_t groups = node.integer("group", 1);
  require_extents({groups}, 1, "groups");
  return groups;
}

/// Adds a Conv or a ConvTranspose, which has `channels` outputs.
template <class Kind>
Term filtered(Kind op, Term x, Term weights, Term bias, int64_t channels) {
  require_float(x.tensor_type());
  const DataType type = x.type();
  x = x.cast(DataType::float32);
  weights = weights.cast(DataType::float32);
  bias = bias && bias.count() > 0 ? bias.flat().cast(DataType::float32) : x.like(0).expand({channels});
  if (op.window.kernel.size() != 1) return x.apply(op, {weights, bias}).cast(type);
  op.window = over_rows(op.window);
  return x.unsqueeze(2).apply(op, {weights.unsqueeze(2), bias}).squeeze(2).cast(type);
}

Terms conv(OnnxNode& node) { return {convolution(node, node.input(0), node.input(1), node.optional_input(2))}; }

Terms fused_conv(OnnxNode& node) {
  Term y = conv(node)[0];
  if (const Term addend = node.optional_input(3)) y = y + addend;
  if (!node.has("activation")) return {y};
  const std::vector<float> parameters = node.reals("activation_params");
  std::span<const float> rest = parameters;
  return {NamedActivation(node.text("activation"), rest, rest)(y)};
}

Terms conv_transpose(OnnxNode& node) {
  const Term x = node.input(0);
  const Term weights = node.input(1);
  Window window = read_stated_window(node, x, filter_sizes(node, weights));
  const size_t rank = window.kernel.size();
  const AutoPad auto_pad = read_auto_pad(node);
  Shape extra = node.integers("output_padding").value_or(Shape());
  if (extra.empty()) extra.resize(rank);
  Shape wanted = node.integers("output_shape").value_or(Shape());
  if (wanted.size() == rank + 2) wanted = spatial_sizes(wanted);
  if (extra.size() != rank || (!wanted.empty() && wanted.size() != rank)) {
    fail("output_padding and output_shape must have {} entries", rank);
  }
  require_extents(joined(extra, wanted), 0, "output's padding and sizes");
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t stretched = element_count({x.shape()[axis + 2], window.strides[axis]});
    const int64_t full = stretched - window.strides[axis] + reach_of(window, axis) + extra[axis];
    if (!wanted.empty() || auto_pad != AutoPad::none) {
      const int64_t size = !wanted.empty() ? wanted[axis] : auto_pad == AutoPad::valid ? full : stretched;
      share_padding(window, axis, std::max<int64_t>(full - size, 0), auto_pad == AutoPad::same_upper);
      window.pads_end[axis] -= std::max<int64_t>(size - full, 0);
    }
    window.pads_end[axis] -= extra[axis];
  }
  const int64_t groups = group_count(node);
  const int64_t channels = element_count({weights.size(1), groups});
  return {filtered(ConvTranspose{window, groups}, x, weights, node.optional_input(2), channels)};
}

Terms deform_conv(OnnxNode& node) {
  const Term x = node.input(0);
  const Term weights = node.input(1);
  return {deformable_convolution({x, weights, node.input(2), node.optional_input(4), node.optional_input(3),
                                  read_stated_window(node, x, filter_sizes(node, weights)), node.integer("group", 1),
                                  node.integer("offset_group", 1)})};
}

}  // namespace

// Samples each tap where its offset points, and leaves the products to a 1x1 convolution.
Term deformable_convolution(const DeformableConvolution& given) {
  const Term x = given.x, weights = given.weights;
  const Window& window = given.window;
  if (x.rank() != 4) fail("only pictures, with two spatial axes, are supported");
  require_extents({given.groups, given.offset_groups}, 1, "groups");
  const int64_t sets = element_count({x.size(0), given.offset_groups});
  const Shape out{window.output_size(0, x.size(2)), window.output_size(1, x.size(3))};
  const int64_t taps = element_count(window.kernel);
  const int64_t pixels = element_count(out);

  const Term offsets = given.offsets.reshape({sets, window.kernel[0], window.kernel[1], 2, out[0], out[1]});
  const auto coordinate = [&](int axis) {
    const auto steps = [&](int64_t count, int64_t pitch, int place) {
      return (positions(x.graph(), count) * static_cast<double>(pitch)).along_axis(place, 5).cast(x.type());
    };
    const Term regular = steps(window.kernel[axis], window.dilations[axis], 1 + axis) +
                         steps(out[axis], window.strides[axis], 3 + axis) -
                         static_cast<double>(window.pads_begin[axis]);
    return ((offsets.at(3, axis) + regular) * 2 + 1) / static_cast<double>(x.size(2 + axis)) - 1;
  };
  const Term grid = stack({coordinate(1), coordinate(0)}, 5).reshape({sets, taps, pixels, 2});
  Term samples = x.reshape({sets, x.size(1) / given.offset_groups, x.size(2), x.size(3)}).apply(GridSample{}, {grid});
  if (given.mask) samples = samples * given.mask.reshape({sets, 1, taps, pixels});

  const Conv pointwise{{{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}}, given.groups};
  return filtered(pointwise, samples.reshape({x.size(0), x.size(1) * taps, out[0], out[1]}),
                  weights.reshape({weights.size(0), weights.size(1) * taps, 1, 1}), given.bias, weights.size(0));
}

Term convolution(OnnxNode& node, Term x, Term weights, Term bias) {
  const Conv op{read_window(node, x, filter_sizes(node, weights)), group_count(node)};
  return filtered(op, x, weights, bias, weights.size(0));
}

OperatorFamily convolution_operators() {
  static constexpr Operator operators[] = {
      {"Conv", conv},
      {"ConvTranspose", conv_transpose},
      {"DeformConv", deform_conv, 0, "Two spatial axes"},
      from_onnx_runtime("FusedConv", fused_conv),
  };
  return {"Convolution", operators};
}

}  // namespace kiln::importing
