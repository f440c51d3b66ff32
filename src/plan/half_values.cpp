#include <cmath>
#include <optional>

#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/resample.h"
#include "plan/phases.h"

namespace kiln {
namespace {

/// Shorter sums mix coordinates, not features.
constexpr int64_t least_feature_depth = 16;

template <class... Kinds>
bool is_any(const Op& op) {
  return ((op.as<Kinds>() != nullptr) || ...);
}

/// Whether the function's operands are about as large as its result, and need no more digits than it does.
bool is_tame(ScalarOp op) {
  return (op >= ScalarOp::relu && op <= ScalarOp::hard_swish) || op == ScalarOp::tanh || op == ScalarOp::add ||
         op == ScalarOp::mul || op == ScalarOp::min || op == ScalarOp::max || op == ScalarOp::select;
}

bool only_moves_elements(const Op& op) {
  return is_any<Reshape, Transpose, Slice, Expand, Concat, Gather, GatherElements, GatherND>(op);
}

bool multiplies_features(const Graph& graph, const Node& node) {
  if (node.op.as<MatMul>() != nullptr) return graph.shape(node.inputs[0]).back() >= least_feature_depth;
  return is_any<Conv, ConvTranspose, Attention>(node.op);
}

/// Whether the result is a weighted mean of that input's elements.
bool blends(const Op& op, size_t input) {
  return is_any<DeformableAttention>(op) ? input % 2 == 1 : is_any<SoftmaxMean, GridSample>(op) && input == 0;
}

bool keeps_range(const Op& op) {
  if (const auto* elementwise = op.as<Elementwise>()) return is_tame(elementwise->function.op);
  return only_moves_elements(op) || is_any<Pool, Resample>(op);
}

/// For each value, whether it is a network's features: not an input, a coordinate, a count or a sum of squares.
std::vector<bool> feature_values(const Graph& graph) {
  std::vector<bool> features(graph.value_count());
  for (const Node& node : graph.nodes()) {
    bool is_feature = multiplies_features(graph, node) || is_any<Int8Conv, Normalize, Softmax>(node.op);
    if (is_any<DeformableAttention>(node.op)) is_feature = features[node.inputs[1]];
    if (keeps_range(node.op)) {
      for (const ValueId id : node.inputs) is_feature = is_feature || features[id];
    }
    for (const ValueId id : node.outputs) features[id] = is_feature;
  }
  return features;
}

/// Tells the values that lie around 0 and are of a modest size, as a transformer's residual stream does. A LayerNorm of
/// anything else may need more digits than a half has.
class CentredValues {
 public:
  explicit CentredValues(const Graph& graph) : graph_(graph), centred_(graph.value_count()) {
    for (const Node& node : graph.nodes()) centred_[node.outputs[0]] = gives_centred(node);
  }
  bool operator[](ValueId id) const { return centred_[id]; }

 private:
  bool is_modest(ValueId id) const {
    constexpr float most_mean = 4, largest = 64;
    const Tensor& constant = graph_.constant(id);
    if (!constant || constant.type() != DataType::float32) return false;
    // A sample will do: an overflow is still caught where it happens.
    const int64_t step = constant.count() / 4096 | 1;
    float sum = 0, most = 0, count = 0;
    for (int64_t i = 0; i < constant.count(); i += step, ++count) {
      sum += constant.data<float>()[i];
      most = std::max(most, std::abs(constant.data<float>()[i]));
    }
    return most <= largest && std::abs(sum) <= most_mean * count;
  }

  bool gives_centred(const Node& node) const {
    const auto fits = [&](ValueId id) { return centred_[id] || is_modest(id); };
    if (is_any<Conv>(node.op)) return is_modest(node.inputs[1]) && is_modest(node.inputs[2]);
    if (is_any<Int8Conv>(node.op)) return is_modest(node.inputs[2]);
    if (is_any<Gather, GatherElements, GatherND, DeformableAttention>(node.op))
      return fits(node.inputs[is_any<DeformableAttention>(node.op) ? 1 : 0]);
    return is_any<Normalize>(node.op) ||
           (keeps_range(node.op) && std::all_of(node.inputs.begin(), node.inputs.end(), fits));
  }

  const Graph& graph_;
  std::vector<bool> centred_;
};

/// A residual block's sum of two branches, whose operands have eight bits. One of them must wait in memory.
bool adds_int8_results(const Graph& graph, const Node& node) {
  const auto* elementwise = node.op.as<Elementwise>();
  return elementwise != nullptr && elementwise->function.op == ScalarOp::add &&
         std::all_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) {
           return graph.producer(id) != nullptr && is_any<Int8Conv>(graph.producer(id)->op);
         });
}

bool is_mean(const Op& op) { return op.as<Reduce>() != nullptr && op.as<Reduce>()->kind == Reduce::Kind::mean; }

bool is_layer_norm(const Graph& graph, const Node& node) {
  const auto* normalize = node.op.as<Normalize>();
  const Shape& shape = graph.shape(node.outputs[0]);
  return normalize != nullptr && normalize->axes == std::vector{static_cast<int>(shape.size()) - 1} &&
         shape.back() >= least_feature_depth;
}

/// For each value, whether it may be too large for float16: the results of `needs_float32`, and whatever carries them
/// on.
std::vector<bool> large_values(const Graph& graph, const std::function<bool(const Node&)>& needs_float32) {
  std::vector<bool> large(graph.value_count());
  for (const Node& node : graph.nodes()) {
    const bool reads_large = std::any_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) { return large[id]; });
    const bool is_large = (needs_float32 && needs_float32(node)) || (reads_large && keeps_range(node.op));
    for (const ValueId id : node.outputs) large[id] = is_large;
  }
  return large;
}

}  // namespace

// Features are float16 if any reader multiplies them in float16. Other values are only if every reader does.
HalfValues half_values(const Graph& graph, const PlanTraits& traits) {
  HalfValues half{std::vector<bool>(graph.value_count()), std::vector<bool>(graph.value_count())};
  if (!traits.half) return half;
  std::vector<bool> large = large_values(graph, traits.needs_float32);
  const std::vector<bool> features = feature_values(graph);
  std::optional<CentredValues> centred;
  std::vector<bool> wanted(graph.value_count());
  std::vector<bool> refused(graph.value_count());
  std::vector<bool> unrounded(graph.value_count());
  const auto is_half = [&](ValueId id) {
    return graph.type(id).type == DataType::float32 && !large[id] && !unrounded[id] && wanted[id] &&
           (features[id] || !refused[id]);
  };
  for (const Port& output : graph.outputs()) refused[output.value] = true;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const ValueId result = node->outputs[0];
    const auto is_large = [&](ValueId id) { return large[id]; };
    const bool is_pinned = traits.computes_in_float32 && traits.computes_in_float32(*node);
    half.multiplied[result] =
        !is_pinned && !is_large(result) && std::none_of(node->inputs.begin(), node->inputs.end(), is_large);
    const bool multiplies = multiplies_features(graph, *node);
    // A product of two tensors rounds both if either is float16.
    if (multiplies && !half.multiplied[result] && !is_any<Conv>(node->op)) {
      for (const ValueId id : node->inputs) (is_pinned ? unrounded : large)[id] = true;
    }
    // A bfloat16 has too few digits for a residual stream.
    const bool normalizes = traits.half_type == DataType::float16 && is_layer_norm(graph, *node) && !is_large(result);
    if (normalizes && !centred) centred.emplace(graph);
    const bool rounds_anyway =
        (multiplies && half.multiplied[result]) || (is_half(result) && only_moves_elements(node->op));
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const ValueId id = node->inputs[i];
      // What is broadcast is small, and may be a box that is about to be embedded.
      const bool is_broadcast = node->op.as<Elementwise>() != nullptr && graph.shape(id) != graph.shape(result);
      const bool tolerates = blends(node->op, i) || adds_int8_results(graph, *node) || (normalizes && (*centred)[id]) ||
                             (is_half(result) && (keeps_range(node->op) || is_mean(node->op)) && !is_broadcast);
      const bool is_mask = is_any<Attention>(node->op) && i == 3;
      ((rounds_anyway && !is_mask) || (tolerates && features[id] && !is_pinned) ? wanted : refused)[id] = true;
    }
  }
  for (ValueId id = 0; id < graph.value_count(); ++id) half.stored[id] = is_half(id);
  return half;
}

}  // namespace kiln
