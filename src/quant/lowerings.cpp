#include "quant/lowerings.h"

#include <algorithm>
#include <cmath>

#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/resample.h"

namespace kiln {
namespace {

/// A picture's few channels would be mostly padding in an INT8 kernel, and quantizing them takes a pass of its own.
constexpr int64_t most_stem_channels = 4;
/// The share of all arithmetic that such layers may keep in floating point.
constexpr double most_stem_share = 0.1;

ValueId add_binary(Rewriter& rewriter, ScalarOp op, ValueId x, Tensor constant) {
  return rewriter.add(Elementwise{{.op = op}}, {x, rewriter.add_constant(std::move(constant))});
}

bool is_plain_conv(const Graph& graph, const Node& node) {
  return node.op.as<Conv>() != nullptr && graph.type(node.inputs[0]).rank() == 4 &&
         graph.type(node.inputs[0]).type == DataType::float32 && graph.type(node.inputs[1]).count() > 0 &&
         graph.constant(node.inputs[1]) && graph.constant(node.inputs[2]);
}

}  // namespace

bool only_moves(const Node& node) {
  const Op& op = node.op;
  if (const auto* pool = op.as<Pool>()) return pool->kind == Pool::Kind::max;
  if (const auto* resample = op.as<Resample>()) {
    return std::all_of(resample->axes.begin(), resample->axes.end(),
                       [](const AxisTaps& taps) { return taps.indices.shape()[1] == 1; });
  }
  return op.as<Concat>() != nullptr || op.as<Slice>() != nullptr || op.as<Reshape>() != nullptr ||
         op.as<Transpose>() != nullptr || op.as<Expand>() != nullptr;
}

std::vector<bool> int8_candidates(const Graph& graph, bool is_quantized) {
  std::vector<bool> candidates(graph.value_count());
  std::vector<ValueId> stems;
  double all_flops = 0;
  double stem_flops = 0;
  for (const Node& node : graph.nodes()) {
    const auto flops = static_cast<double>(node.op.flops(graph.types(node.inputs)));
    all_flops += flops;
    if (!is_plain_conv(graph, node)) continue;
    candidates[node.outputs[0]] = true;
    if (is_quantized || graph.shape(node.inputs[0])[1] > most_stem_channels) continue;
    stems.push_back(node.outputs[0]);
    stem_flops += flops;
  }
  for (const ValueId stem : stems) candidates[stem] = stem_flops > most_stem_share * all_flops;
  return candidates;
}

ValueId add_quantize(Rewriter& rewriter, ValueId x, const Tensor& scale, const Tensor& zero) {
  std::vector<float> inverses = to_vector<float>(scale);
  for (float& value : inverses) value = 1 / value;
  ValueId steps = add_binary(rewriter, ScalarOp::mul, x, make_tensor(scale.shape(), inverses));
  ScalarFunction quantize{.op = ScalarOp::quantize, .to = DataType::int8};
  const float first = zero.data<float>()[0];
  if (zero.count() == 1 && first == std::round(first)) {
    quantize.alpha = first;
  } else {
    steps = add_binary(rewriter, ScalarOp::add, steps, zero);
  }
  return rewriter.add(Elementwise{quantize}, {steps});
}

ValueId add_dequantize(Rewriter& rewriter, ValueId q, const Tensor& scale, const Tensor& zero) {
  ValueId steps = rewriter.add(Elementwise{{.op = ScalarOp::cast, .to = DataType::float32}}, {q});
  if (zero.count() > 1 || zero.data<float>()[0] != 0) steps = add_binary(rewriter, ScalarOp::sub, steps, zero);
  return add_binary(rewriter, ScalarOp::mul, steps, scale);
}

ValueId add_int8_conv(Rewriter& rewriter, const Node& conv, ValueId input, int input_zero, const Int8Weights& weights) {
  const Conv& op = *conv.op.as<Conv>();
  return rewriter.add(Int8Conv{.window = op.window, .groups = op.groups, .input_zero = input_zero},
                      {input, rewriter.add_constant(weights.values), rewriter.add_constant(weights.bias),
                       rewriter.add_constant(weights.scales)});
}

std::optional<size_t> projected_shortcut(const Graph& graph, const Node& node) {
  const auto* elementwise = node.op.as<Elementwise>();
  const auto is_convolved = [&](ValueId id) {
    return graph.producer(id) != nullptr && graph.producer(id)->op.as<Conv>() != nullptr;
  };
  if (elementwise == nullptr || elementwise->function.op != ScalarOp::add ||
      !std::ranges::all_of(node.inputs, is_convolved))
    return std::nullopt;
  return graph.producer(node.inputs[0])->inputs[0] < graph.producer(node.inputs[1])->inputs[0] ? 0 : 1;
}

}  // namespace kiln
