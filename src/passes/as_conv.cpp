#include "ops/build.h"
#include "ops/conv.h"
#include "ops/linear_input.h"
#include "ops/matmul.h"
#include "ops/support.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace kiln::rules {
namespace {

/// One axis of a transposed convolution. Its output positions fall into `stride` phases, and each phase is a plain
/// convolution of the input.
struct Phases {
  int64_t stride, taps, pad_begin, pad_end;
  int64_t crop;  ///< positions ahead of the wanted output
  int64_t dilation;

  Phases(const Window& window, int axis, int64_t input_size, int64_t output_size)
      : stride(window.strides[axis]),
        taps(ceil_div((window.kernel[axis] - 1) * window.dilations[axis] + 1, stride)),
        dilation(window.dilations[axis]) {
    const int64_t start = window.pads_begin[axis];
    const int64_t first_period = start >= 0 ? std::min(start / stride, taps - 1) : -ceil_div(-start, stride);
    pad_begin = taps - 1 - first_period;
    pad_end = std::max<int64_t>(ceil_div(start + output_size, stride) - input_size, 0);
    crop = start - first_period * stride;
  }

  int64_t phase_of(int64_t old_tap) const { return old_tap * dilation % stride; }
  int64_t tap_of(int64_t old_tap) const { return taps - 1 - old_tap * dilation / stride; }
};

/// From [C, K / groups, height, width] to [groups, row phase, column phase, K / groups] filters of a plain convolution.
Tensor phase_weights(const Tensor& weights, int64_t groups, const Phases& rows, const Phases& columns) {
  const Shape& old = weights.shape();
  const int64_t channels = old[0] / groups;
  const Shape shape = {groups, rows.stride, columns.stride, old[1], channels, rows.taps, columns.taps};
  const Shape strides = dense_strides(shape);
  Tensor result(DataType::float32, shape);
  const auto* weight = weights.data<float>();
  Shape at(old.size());
  do {
    const int64_t filter = at[0] / channels * strides[0] + rows.phase_of(at[2]) * strides[1] +
                           columns.phase_of(at[3]) * strides[2] + at[1] * strides[3];
    const int64_t tap = rows.tap_of(at[2]) * columns.taps + columns.tap_of(at[3]);
    result.data<float>()[filter + at[0] % channels * strides[4] + tap] = *weight++;
  } while (next_index(at, old));
  return result.reshaped({count_between(shape, 0, 4), channels, rows.taps, columns.taps});
}

/// `matrix` is [..., K, C]. Layers that share it, as the steps of a recurrence do, share their weights.
ValueId pointwise_conv(Rewriter& rewriter, ValueId x, ValueId matrix) {
  const Shape& shape = rewriter.shape(matrix);
  const int64_t filters = shape[shape.size() - 2];
  const ValueId weights = rewriter.add(Reshape{{filters, shape.back(), 1, 1}}, {matrix});
  return rewriter.add(Conv{point_window()}, {x, weights, rewriter.add_constant(Tensor(DataType::float32, {filters}))});
}

/// The product as a sum of outer products, which fuses with its neighbours and is computed in float32.
ValueId decomposed_product(Graph& graph, ValueId a, ValueId b) {
  const int last = graph.type(a).rank() - 1;
  ValueId sum = -1;
  for (int64_t k = 0; k < graph.shape(a)[last]; ++k) {
    const ValueId column = build::slice(graph, a, last, {k, 1});
    const ValueId term = build::binary(graph, ScalarOp::mul, column, build::slice(graph, b, last - 1, {k, 1}));
    sum = k == 0 ? term : build::binary(graph, ScalarOp::add, sum, term);
  }
  return sum;
}

/// Names `x`, the convolution's view of a linear layer's `operand`.
void name_linear_input(Graph& graph, ValueId operand, ValueId x) {
  // Import may have reshaped the file's tensor, as it does for an Einsum.
  while (graph.value(operand).names.empty()) {
    const Node* move = graph.producer(operand);
    if (move == nullptr || move->op.as<Reshape>() == nullptr) return;
    operand = move->inputs[0];
    if (graph.shape(operand).empty() || graph.shape(operand).back() != graph.shape(x)[1]) return;
  }
  for (const std::string& name : std::vector(graph.value(operand).names)) graph.add_name(x, linear_input_name(name));
}

bool is_one_matrix(const Rewriter& rewriter, ValueId id) {
  const Shape& shape = rewriter.shape(id);
  return rewriter.constant(id) && count_between(shape, 0, static_cast<int>(shape.size()) - 2) == 1;
}

}  // namespace

Replacement conv_transpose_as_conv(Rewriter& rewriter, const Node& node) {
  const auto* op = node.op.as<ConvTranspose>();
  if (op == nullptr || op->window.kernel.size() != 2 || !has_constant_weights(rewriter, node)) return {};
  const Shape& input = rewriter.shape(node.inputs[0]);
  const Shape& output = rewriter.result_shape();
  if (element_count(input) == 0 || element_count(output) == 0) return {};
  const Phases rows(op->window, 0, input[2], output[2]);
  const Phases columns(op->window, 1, input[3], output[3]);
  const Window window{
      {rows.taps, columns.taps}, {1, 1}, {1, 1}, {rows.pad_begin, columns.pad_begin}, {rows.pad_end, columns.pad_end}};

  Graph& graph = rewriter.builder();
  const int64_t groups = op->groups;
  const int64_t filters = output[1] / groups;
  const ValueId weights = graph.add_constant(phase_weights(rewriter.constant(node.inputs[1]), groups, rows, columns));
  const ValueId biases = build::expand(graph, build::reshape(graph, node.inputs[2], {groups, 1, filters}),
                                       {groups, rows.stride * columns.stride, filters});
  const ValueId bias = build::reshape(graph, biases, {graph.type(biases).count()});
  ValueId y = graph.add(Conv{window, groups}, {node.inputs[0], weights, bias});

  const int64_t height = graph.shape(y)[2];
  const int64_t width = graph.shape(y)[3];
  y = build::reshape(graph, y, {input[0], groups, rows.stride, columns.stride, filters, height, width});
  y = build::transpose(graph, y, {0, 1, 4, 5, 2, 6, 3});  // NOLINT(readability-magic-numbers)
  y = build::reshape(graph, y, {input[0], output[1], height * rows.stride, width * columns.stride});
  return {build::slice(graph, y, {{0, 0, rows.crop, columns.crop}, {1, 1, 1, 1}, output})};
}

Replacement matmul_as_conv(Rewriter& rewriter, const Node& node) {
  constexpr int64_t most_decomposed_terms = 4;
  if (node.op.as<MatMul>() == nullptr) return {};
  const ValueId a = node.inputs[0];
  const ValueId b = node.inputs[1];
  const Shape& result = rewriter.result_shape();
  const int64_t depth = rewriter.shape(a).back();
  if (rewriter.type(a).type != DataType::float32 || depth == 0 || element_count(result) == 0) return {};
  if (!is_one_matrix(rewriter, a) && !is_one_matrix(rewriter, b)) return {};
  Graph& graph = rewriter.builder();
  if (depth <= most_decomposed_terms) return {decomposed_product(graph, a, b)};

  const int rank = static_cast<int>(result.size());
  const int64_t rows = result[rank - 2];
  const int64_t columns = result[rank - 1];
  if (is_one_matrix(rewriter, a)) {
    const ValueId x = build::reshape(graph, b, {count_between(result, 0, rank - 2), depth, 1, columns});
    return {build::reshape(graph, pointwise_conv(rewriter, x, a), result)};
  }
  const int outer = std::max(rank - 3, 0);
  const Shape pixels = {count_between(result, 0, outer), count_between(result, outer, rank - 2), rows, depth};
  const ValueId x = build::move_axis(graph, build::reshape(graph, a, pixels), 3, 1);
  name_linear_input(graph, a, x);
  const ValueId matrix = rewriter.add(Transpose{{1, 0}}, {rewriter.add(Reshape{{depth, columns}}, {b})});
  return {build::reshape(graph, build::move_axis(graph, pointwise_conv(rewriter, x, matrix), 1, 3), result)};
}

// A vision transformer's first layer. Gathering each patch first gives tensor cores whole rows, where a picture's few
// channels would leave them mostly padding.
Replacement patches_as_pointwise_conv(Rewriter& rewriter, const Node& node) {
  constexpr int64_t least_taps = 64;
  const auto* conv = node.op.as<Conv>();
  if (conv == nullptr || conv->groups != 1 || !has_constant_weights(rewriter, node)) return {};
  const Shape& kernel = conv->window.kernel;
  const Shape &input = rewriter.shape(node.inputs[0]), &result = rewriter.result_shape();
  if (conv->window != Window{kernel, kernel, {1, 1}, {0, 0}, {0, 0}} || element_count(kernel) < least_taps ||
      element_count(input) == 0)
    return {};

  Graph& graph = rewriter.builder();
  const int64_t depth = input[1] * element_count(kernel);
  ValueId x =
      build::slice(graph, node.inputs[0],
                   {Shape(4, 0), Shape(4, 1), {input[0], input[1], result[2] * kernel[0], result[3] * kernel[1]}});
  x = build::reshape(graph, x, {input[0], input[1], result[2], kernel[0], result[3], kernel[1]});
  x = build::reshape(graph, build::transpose(graph, x, {0, 2, 4, 1, 3, 5}), {input[0], result[2], result[3], depth});
  const ValueId weights = build::reshape(graph, node.inputs[1], {result[1], depth, 1, 1});
  return {graph.add(Conv{point_window()}, {build::move_axis(graph, x, 3, 1), weights, node.inputs[2]})};
}

}  // namespace kiln::rules
