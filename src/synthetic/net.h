#pragma once

#include <vector>

#include "graph/graph.h"
#include "ops/build.h"
#include "ops/pool.h"
#include "synthetic/random.h"

namespace kiln::synthetic {

/// A square window, padded by half its reach.
Window square_window(int64_t kernel, int64_t stride = 1, int64_t dilation = 1);

/// Builds networks as exporters spell them, with seeded weights that keep activations near 1.
class Net {
 public:
  using Values = std::vector<ValueId>;

  Graph graph;
  Random random{7};
  double gain = 1;  ///< of conv()'s weights

  ValueId input(const Shape& shape, DataType type = DataType::float32);
  ValueId constant(const Shape& shape, double low = -1, double high = 1);
  ValueId scalar(double value) { return build::scalar(graph, value); }
  Graph finish(const Values& outputs);

  const Shape& shape(ValueId x) const { return graph.shape(x); }
  int64_t channels(ValueId x) const { return shape(x)[1]; }

  ValueId apply(ScalarOp op, const Values& operands);
  ValueId add(ValueId a, ValueId b) { return apply(ScalarOp::add, {a, b}); }
  ValueId sub(ValueId a, ValueId b) { return apply(ScalarOp::sub, {a, b}); }
  ValueId mul(ValueId a, ValueId b) { return apply(ScalarOp::mul, {a, b}); }
  ValueId sigmoid(ValueId x) { return apply(ScalarOp::sigmoid, {x}); }
  ValueId relu(ValueId x) { return apply(ScalarOp::relu, {x}); }
  ValueId silu(ValueId x) { return mul(x, sigmoid(x)); }
  /// A scale and a shift for each channel.
  ValueId batch_norm(ValueId x);

  ValueId conv(ValueId x, int64_t filters, const Window& window, int64_t groups = 1);
  ValueId conv(ValueId x, int64_t filters, int64_t kernel = 1, int64_t stride = 1, int64_t groups = 1);
  /// A convolution and SiLU.
  ValueId layer(ValueId x, int64_t filters, int64_t kernel = 1, int64_t stride = 1);
  ValueId conv_transpose(ValueId x, int64_t filters, const Window& window, int64_t groups = 1);
  /// Its results are multiples of a power of two, so that every device rounds them alike.
  ValueId int8_conv(ValueId x, int64_t filters, const Window& window, int64_t groups = 1, int input_zero = 0);
  ValueId quantize(ValueId x, double scale, float zero = 0);
  ValueId dequantize(ValueId x, double scale);
  /// A product with constant weights along the last axis, and a bias.
  ValueId linear(ValueId x, int64_t features);

  ValueId pool(ValueId x, const Window& window, Pool::Kind kind = Pool::Kind::max);
  /// Of the last two axes: nearest, or with `linear` bilinear.
  ValueId resize(ValueId x, int64_t height, int64_t width, bool linear = false);
  ValueId upsample(ValueId x, int64_t factor = 2) { return resize(x, shape(x)[2] * factor, shape(x)[3] * factor); }
  ValueId pad(ValueId x, int axis, int64_t before, int64_t after, double value = 0);

  ValueId cat(const Values& parts, int axis = 1) { return build::concat(graph, parts, axis); }
  ValueId slice(ValueId x, int axis, build::Range range) { return build::slice(graph, x, axis, range); }
  ValueId reshape(ValueId x, const Shape& to) { return build::reshape(graph, x, to); }
  ValueId transpose(ValueId x, const std::vector<int>& order) { return build::transpose(graph, x, order); }
  ValueId shuffle(ValueId x, int64_t groups);
};

}  // namespace kiln::synthetic
