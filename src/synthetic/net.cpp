#include "synthetic/net.h"

#include <cmath>

#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/resample.h"
#include "ops/support.h"

namespace kiln::synthetic {
namespace {

AxisTaps taps_for(int axis, int64_t from, int64_t to, bool linear) {
  std::vector<int32_t> indices;
  std::vector<float> weights;
  for (int64_t i = 0; i < to; ++i) {
    const auto low = static_cast<int32_t>(i * from / to);
    const float share = linear ? static_cast<float>(i * from % to) / static_cast<float>(to) : 0;
    indices.push_back(low);
    weights.push_back(1 - share);
    if (!linear) continue;
    indices.push_back(std::min(low + 1, static_cast<int32_t>(from) - 1));
    weights.push_back(share);
  }
  const Shape shape = {to, linear ? 2 : 1};
  return {axis, make_tensor(shape, indices), make_tensor(shape, weights)};
}

double weight_bound(int64_t terms) { return std::sqrt(3 / static_cast<double>(terms)); }

}  // namespace

Window square_window(int64_t kernel, int64_t stride, int64_t dilation) {
  const int64_t pad = (kernel - 1) * dilation / 2;
  return {{kernel, kernel}, {stride, stride}, {dilation, dilation}, {pad, pad}, {pad, pad}};
}

ValueId Net::input(const Shape& shape, DataType type) {
  return graph.add_input(fmt::format("input{}", graph.inputs().size()), {type, shape});
}

ValueId Net::constant(const Shape& shape, double low, double high) {
  return graph.add_constant(random.tensor(DataType::float32, shape, low, high));
}

Graph Net::finish(const Values& outputs) {
  for (const ValueId id : outputs) graph.add_output(fmt::format("output{}", graph.outputs().size()), id);
  return std::move(graph);
}

ValueId Net::apply(ScalarOp op, const Values& operands) { return graph.add(Elementwise{{op}}, operands); }

ValueId Net::batch_norm(ValueId x) {
  const Shape per_channel = with_size(Shape(shape(x).size(), 1), 1, channels(x));
  const ValueId scaled = mul(x, constant(per_channel, 0.5, 1.5));
  return add(scaled, constant(per_channel));
}

ValueId Net::conv(ValueId x, int64_t filters, const Window& window, int64_t groups) {
  const Shape weights = joined({filters, channels(x) / groups}, window.kernel);
  const double bound = gain * weight_bound(element_count(weights) / filters);
  return graph.add(Conv{window, groups}, {x, constant(weights, -bound, bound), constant({filters})});
}

ValueId Net::conv(ValueId x, int64_t filters, int64_t kernel, int64_t stride, int64_t groups) {
  return conv(x, filters, square_window(kernel, stride), groups);
}

ValueId Net::layer(ValueId x, int64_t filters, int64_t kernel, int64_t stride) {
  return silu(conv(x, filters, kernel, stride));
}

ValueId Net::conv_transpose(ValueId x, int64_t filters, const Window& window, int64_t groups) {
  const Shape weights = joined({channels(x), filters / groups}, window.kernel);
  const double bound = weight_bound(element_count(weights) / filters);
  return graph.add(ConvTranspose{window, groups}, {x, constant(weights, -bound, bound), constant({filters})});
}

ValueId Net::int8_conv(ValueId x, int64_t filters, const Window& window, int64_t groups, int input_zero) {
  const Tensor weights =
      random.tensor(DataType::int8, joined({filters, channels(x) / groups}, window.kernel), -127, 127);
  const double unit = std::exp2(std::floor(std::log2(weight_bound(weights.count() / filters))) - 13);
  const auto multiples = [&](double low, double high) {
    const ValueId counts = graph.add_constant(random.tensor(DataType::int32, {filters}, low, high));
    return mul(build::cast(graph, counts, DataType::float32), scalar(unit));
  };
  return graph.add(Int8Conv{window, groups, input_zero},
                   {x, graph.add_constant(weights), multiples(-9000, 9000), multiples(1, 2)});
}

ValueId Net::quantize(ValueId x, double scale, float zero) {
  return build::unary(graph, {.op = ScalarOp::quantize, .alpha = zero, .to = DataType::int8},
                      mul(x, scalar(1 / scale)));
}

ValueId Net::dequantize(ValueId x, double scale) {
  return mul(build::cast(graph, x, DataType::float32), scalar(scale));
}

ValueId Net::linear(ValueId x, int64_t features) {
  const int64_t depth = shape(x).back();
  const ValueId weights = constant({depth, features}, -weight_bound(depth), weight_bound(depth));
  return add(build::matmul(graph, x, weights), constant({features}));
}

ValueId Net::pool(ValueId x, const Window& window, Pool::Kind kind) {
  Shape sizes = spatial_sizes(shape(x));
  for (int axis = 0; axis < std::ssize(sizes); ++axis) sizes[axis] = window.output_size(axis, sizes[axis]);
  return graph.add(Pool{kind, window, sizes}, {x});
}

ValueId Net::resize(ValueId x, int64_t height, int64_t width, bool linear) {
  return graph.add(Resample{{taps_for(2, shape(x)[2], height, linear), taps_for(3, shape(x)[3], width, linear)}}, {x});
}

ValueId Net::pad(ValueId x, int axis, int64_t before, int64_t after, double value) {
  const auto border = [&](int64_t size) {
    return build::filled(graph, value, {graph.type(x).type, with_size(shape(x), axis, size)});
  };
  return cat({border(before), x, border(after)}, axis);
}

ValueId Net::shuffle(ValueId x, int64_t groups) {
  const Shape& s = shape(x);
  return reshape(transpose(reshape(x, {s[0], groups, s[1] / groups, s[2], s[3]}), {0, 2, 1, 3, 4}), s);
}

}  // namespace kiln::synthetic
