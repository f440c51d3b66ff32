#include <algorithm>
#include <cmath>
#include <map>

#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/linear_input.h"
#include "ops/movement.h"
#include "quant/linear_ranges.h"
#include "quant/lowerings.h"
#include "quant/scales.h"

namespace kiln {
namespace {

/// How a linear layer's input is held, by its own entry in the table. Empty where that keeps it in floating point.
ChannelCoding linear_coding(const TensorRange& range, int64_t channels) {
  ChannelCoding coding;
  if (std::ssize(range.channels) != channels) {
    const float step = range.whole / int8_limit;
    if (std::isnormal(step))
      coding = {std::vector(channels, step), std::vector(channels, 0.0F), std::vector(channels, 0.0F)};
    return coding;
  }
  for (const ChannelRange& channel : range.channels) {
    const float step = (channel.largest - channel.lowest) / UINT8_MAX;
    if (!std::isnormal(step)) return {};
    coding.scales.push_back(step);
    coding.zeros.push_back(std::round(INT8_MIN - channel.lowest / step));
    coding.means.push_back(channel.mean);
  }
  return coding;
}

/// One for each channel of [N, C, H, W], or a single one where all are equal.
Tensor channel_constant(const std::vector<float>& values) {
  const bool is_uniform = std::ranges::count(values, values[0]) == std::ssize(values);
  return is_uniform ? make_tensor<float>({}, {values[0]}) : make_tensor({1, std::ssize(values), 1, 1}, values);
}

/// Where `value` is `op` of a tensor and a constant for each of its last axis's `channels`, makes `value` that tensor
/// and returns the constant.
std::vector<float> peel_constant(const Graph& graph, ScalarOp op, int64_t channels, ValueId& value) {
  const Node* node = graph.producer(value);
  const auto* call = node != nullptr ? node->op.as<Elementwise>() : nullptr;
  if (call == nullptr || call->function.op != op || graph.shape(node->inputs[0]) != graph.shape(value)) return {};
  const Tensor& constant = graph.constant(node->inputs[1]);
  if (!constant || constant.shape() != Shape{channels}) return {};
  value = node->inputs[0];
  return to_vector<float>(constant);
}

/// Quantizes `x`, a linear layer's input in the new graph. The scale and shift of a LayerNorm ahead of it join the
/// quantizer's own.
ValueId quantize_linear_input(Rewriter& rewriter, ValueId x, ChannelCoding coding) {
  const Graph& graph = rewriter.graph();
  const std::vector<int> channels_first = {0, 3, 1, 2};
  const Node* transpose = graph.producer(x);
  if (transpose != nullptr && transpose->op.as<Transpose>() != nullptr &&
      transpose->op.as<Transpose>()->order == channels_first) {
    ValueId tokens = transpose->inputs[0];
    const Shape pixels = graph.shape(tokens);
    if (const Node* move = graph.producer(tokens); move != nullptr && move->op.as<Reshape>() != nullptr)
      tokens = move->inputs[0];
    const std::vector<float> shifts = peel_constant(graph, ScalarOp::add, pixels.back(), tokens);
    const std::vector<float> gains = peel_constant(graph, ScalarOp::mul, pixels.back(), tokens);
    for (size_t c = 0; c < shifts.size(); ++c) coding.zeros[c] += shifts[c] / coding.scales[c];
    for (size_t c = 0; c < gains.size(); ++c) coding.scales[c] /= gains[c];
    x = rewriter.add(Transpose{channels_first}, {rewriter.add(Reshape{pixels}, {tokens})});
  }
  return add_quantize(rewriter, x, channel_constant(coding.scales), channel_constant(coding.zeros));
}

/// Values are the old graph's unless said otherwise. Both forms of a value are added; what goes unread is dropped.
class RangeLowering {
 public:
  RangeLowering(const Graph& graph, const RangeTable& ranges, const LayerFilter& allowed)
      : graph_(graph),
        scales_(assign_scales(graph, ranges)),
        stored_(graph.value_count()),
        codes_(graph.value_count(), -1) {
    choose_convolutions(ranges, allowed);
    for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
      if (!stored_[node->outputs[0]] || !scales_[node->outputs[0]].moved) continue;
      for (const ValueId id : node->inputs) stored_[id] = true;
    }
  }

  Replacement lower(Rewriter& rewriter, const Node& node) {
    const Node& old = rewriter.original();
    const ValueId result = old.outputs[0];
    if (stored_[result] && scales_[result].moved) {
      std::vector<ValueId> parts;
      for (const ValueId id : old.inputs) parts.push_back(codes_of(rewriter, id));
      codes_[result] = rewriter.add(old.op, parts);
    }
    if (const auto weights = weights_.find(result); weights != weights_.end()) {
      const auto linear = linear_codings_.find(result);
      const ValueId codes = linear != linear_codings_.end() ? linear_codes_of(rewriter, old.inputs[0], linear->second)
                                                            : codes_of(rewriter, old.inputs[0]);
      return {add_int8_conv(rewriter, node, codes, 0, weights->second)};
    }
    return is_residual_add(old) ? lower_residual_add(rewriter, node) : Replacement();
  }

 private:
  void choose_convolutions(const RangeTable& ranges, const LayerFilter& allowed) {
    const std::vector<bool> candidates = int8_candidates(graph_);
    for (const Node& node : graph_.nodes()) {
      if (!candidates[node.outputs[0]] || !allowed(node)) continue;
      // Depthwise filters do little arithmetic, and lose the most accuracy.
      const Tensor& floats = graph_.constant(node.inputs[1]);
      if (node.op.as<Conv>()->groups > 1 && floats.shape()[1] == 1) continue;
      const ValueScale& held = scales_[node.inputs[0]];
      const Shape& shape = graph_.shape(node.inputs[0]);
      ChannelCoding input{by_channel(held.scale, shape), by_channel(held.zero, shape), by_channel(held.mean, shape)};
      const TensorRange* own =
          is_linear_layer(graph_, node) ? linear_range(ranges, graph_.value(node.inputs[0])) : nullptr;
      if (own != nullptr) input = linear_coding(*own, shape[1]);
      if (input.scales.empty() || input.zeros.empty()) continue;
      input.means.resize(input.scales.size());
      if (std::optional<Int8Weights> weights = quantize_weights(floats, graph_.constant(node.inputs[2]), input)) {
        weights_[node.outputs[0]] = std::move(*weights);
        if (own != nullptr) linear_codings_[node.outputs[0]] = std::move(input);
        if (own == nullptr) stored_[node.inputs[0]] = true;
      }
    }
  }

  /// What calibration found, or else what a range file gives the tensor. A residual never reads these codes.
  static const TensorRange* linear_range(const RangeTable& ranges, const Value& input) {
    if (const TensorRange* found = find_linear_range(ranges, input)) return found;
    for (const std::string& name : input.names) {
      const auto given = ranges.find(tensor_behind(name));
      if (given != ranges.end() && given->second.channels.empty()) return &given->second;
    }
    return nullptr;
  }

  /// The int8 form, in the new graph, of a stored value.
  ValueId codes_of(Rewriter& rewriter, ValueId id) {
    if (codes_[id] < 0)
      codes_[id] = add_quantize(rewriter, rewriter.translated(id), scales_[id].scale, scales_[id].zero);
    return codes_[id];
  }

  ValueId linear_codes_of(Rewriter& rewriter, ValueId id, const ChannelCoding& coding) {
    const auto [entry, is_new] = linear_codes_.try_emplace(id);
    if (is_new) entry->second = quantize_linear_input(rewriter, rewriter.translated(id), coding);
    return entry->second;
  }

  bool is_residual_add(const Node& node) const {
    const auto* elementwise = node.op.as<Elementwise>();
    return elementwise != nullptr && elementwise->function.op == ScalarOp::add &&
           graph_.type(node.inputs[0]) == graph_.type(node.inputs[1]);
  }

  /// The earlier operand comes from memory. Where it is there as int8 anyway, no float copy is kept beside it. A
  /// projected shortcut is held as the identity shortcuts after it are.
  Replacement lower_residual_add(Rewriter& rewriter, const Node& add) {
    const std::vector<ValueId>& operands = rewriter.original().inputs;
    const auto is_int8 = [&](ValueId id) { return weights_.contains(id) && !linear_codings_.contains(id); };
    const std::optional<size_t> projected =
        std::ranges::all_of(operands, is_int8) ? projected_shortcut(graph_, rewriter.original()) : std::nullopt;
    const size_t earlier = projected.value_or(operands[0] < operands[1] ? 0 : 1);
    const ValueId skip = operands[earlier];
    const bool has_codes = stored_[skip] || (projected && scales_[skip].scale);
    if (!has_codes || graph_.constant(operands[1 - earlier])) return {};
    std::vector<ValueId> inputs = add.inputs;
    inputs[earlier] = add_dequantize(rewriter, codes_of(rewriter, skip), scales_[skip].scale, scales_[skip].zero);
    return {rewriter.add(add.op, inputs)};
  }

  const Graph& graph_;
  std::vector<ValueScale> scales_;
  std::map<ValueId, Int8Weights> weights_;           ///< by the result of each convolution that becomes INT8
  std::map<ValueId, ChannelCoding> linear_codings_;  ///< likewise, for the linear layers among them
  std::vector<bool> stored_;                         ///< whether a value is needed as int8
  std::vector<ValueId> codes_;
  std::map<ValueId, ValueId> linear_codes_;
};

}  // namespace

Graph lower_with_ranges(const Graph& graph, const RangeTable& ranges, const LayerFilter& allowed) {
  RangeLowering lowering(graph, ranges, allowed);
  const Rule rule{"lower with ranges",
                  [&](Rewriter& rewriter, const Node& node) { return lowering.lower(rewriter, node); }};
  return rewrite_once(graph, {&rule, 1});
}

}  // namespace kiln
