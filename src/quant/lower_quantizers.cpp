#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/quantize.h"
#include "quant/lowerings.h"

namespace kiln {
namespace {

/// For each value, whether it is rounded to whole numbers, as the sums of ConvInteger and MatMulInteger are.
std::vector<bool> rounded_values(const Graph& graph) {
  std::vector<bool> rounded(graph.value_count());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const auto* elementwise = node->op.as<Elementwise>();
    const bool moves = node->op.as<Reshape>() != nullptr || node->op.as<Transpose>() != nullptr;
    if ((elementwise != nullptr && elementwise->function.op == ScalarOp::round) || (moves && rounded[node->outputs[0]]))
      rounded[node->inputs[0]] = true;
  }
  return rounded;
}

/// A uint8 value is held as the int8 value this much smaller, with its zero point moved to match.
constexpr int unsigned_shift = 128;
constexpr int most_moves_passed = 32;

/// real = (q - zero) * scale, for an int8 q.
struct Quantizer {
  float scale = 1;
  int zero = 0;

  Tensor scale_tensor() const { return make_tensor<float>({}, {scale}); }
  Tensor zero_tensor() const { return make_tensor<float>({}, {static_cast<float>(zero)}); }
  auto operator<=>(const Quantizer&) const = default;
};

/// A float value that is exactly a dequantized int8 value.
struct Coded {
  ValueId codes = -1;  ///< in the new graph
  Quantizer quantizer;
};

/// Nothing unless the Quantize or Dequantize node has one constant, positive scale and an 8-bit zero point.
std::optional<Quantizer> quantizer_of(const Graph& graph, const Node& node) {
  const Tensor& scale = graph.constant(node.inputs[1]);
  const Tensor& zero = graph.constant(node.inputs[2]);
  if (!scale || !zero || scale.count() != 1 || size_of(zero.type()) != 1) return std::nullopt;
  const float value = elements<float>(scale)[0];
  if (value <= 0 || !std::isnormal(value)) return std::nullopt;
  return Quantizer{value, to_vector<int>(zero)[0] - (zero.type() == DataType::uint8 ? unsigned_shift : 0)};
}

/// Values are the old graph's unless said otherwise. Both forms of a value are added; what goes unread is dropped.
class QuantizerLowering {
 public:
  QuantizerLowering(const Graph& graph, const LayerFilter& allowed, PictureInput picture)
      : graph_(graph),
        allowed_(allowed),
        picture_(picture),
        candidates_(int8_candidates(graph, picture == PictureInput::quantized)),
        codes_(graph.value_count(), -1),
        coded_(graph.value_count()) {}

  Replacement lower(Rewriter& rewriter, const Node& node) {
    const Node& old = rewriter.original();
    if (old.op.as<Quantize>() != nullptr) note_quantize(rewriter, old);
    if (only_moves(old)) note_move(rewriter, old);
    if (old.op.as<Dequantize>() != nullptr) return lower_dequantize(rewriter, old);
    if (old.op.as<Conv>() != nullptr) return lower_conv(rewriter, node);
    return {};
  }

 private:
  void note_quantize(Rewriter& rewriter, const Node& node) {
    const std::optional<Quantizer> quantizer = quantizer_of(graph_, node);
    if (quantizer) codes_[node.outputs[0]] = quantize_early(rewriter, node.inputs[0], *quantizer, most_moves_passed);
  }

  /// Quantizes ahead of the nodes that only move `x`.
  ValueId quantize_early(Rewriter& rewriter, ValueId x, Quantizer quantizer, int moves_left) {
    if (coded_[x] && coded_[x]->quantizer == quantizer) return coded_[x]->codes;
    if (const auto done = quantized_.find({x, quantizer}); done != quantized_.end()) return done->second;
    const Node* producer = graph_.producer(x);
    if (producer == nullptr || !only_moves(*producer) || moves_left == 0) {
      return add_quantize(rewriter, rewriter.translated(x), quantizer.scale_tensor(), quantizer.zero_tensor());
    }
    std::vector<ValueId> parts;
    for (const ValueId id : producer->inputs) parts.push_back(quantize_early(rewriter, id, quantizer, moves_left - 1));
    Graph& built = rewriter.builder();
    built.set_sources(producer->sources);
    return quantized_[{x, quantizer}] = built.add(producer->op, parts);
  }

  /// The int8 form of an 8-bit value.
  ValueId codes_of(Rewriter& rewriter, ValueId q) {
    if (codes_[q] >= 0) return codes_[q];
    if (graph_.type(q).type == DataType::int8) return rewriter.translated(q);
    const Quantizer plain;
    const ValueId floats = add_dequantize(rewriter, rewriter.translated(q), plain.scale_tensor(), plain.zero_tensor());
    return add_quantize(rewriter, floats, plain.scale_tensor(), Quantizer{.zero = -unsigned_shift}.zero_tensor());
  }

  void note_move(Rewriter& rewriter, const Node& node) {
    const auto has_codes = [&](ValueId id) { return codes_[id] >= 0; };
    const auto coded_alike = [&](ValueId id) {
      return coded_[id] && coded_[id]->quantizer == coded_[node.inputs[0]]->quantizer;
    };
    std::vector<ValueId> parts;
    if (std::any_of(node.inputs.begin(), node.inputs.end(), has_codes)) {
      for (const ValueId id : node.inputs) parts.push_back(codes_of(rewriter, id));
      codes_[node.outputs[0]] = rewriter.add(node.op, parts);
    } else if (std::all_of(node.inputs.begin(), node.inputs.end(), coded_alike)) {
      for (const ValueId id : node.inputs) parts.push_back(coded_[id]->codes);
      coded_[node.outputs[0]] = {rewriter.add(node.op, parts), coded_[node.inputs[0]]->quantizer};
    }
  }

  Replacement lower_dequantize(Rewriter& rewriter, const Node& node) {
    const std::optional<Quantizer> quantizer = quantizer_of(graph_, node);
    if (!quantizer) return {};
    const ValueId codes = codes_of(rewriter, node.inputs[0]);
    coded_[node.outputs[0]] = {codes, *quantizer};
    if (codes_[node.inputs[0]] < 0) return {};
    return {add_dequantize(rewriter, codes, quantizer->scale_tensor(), quantizer->zero_tensor())};
  }

  Replacement lower_conv(Rewriter& rewriter, const Node& conv) {
    const Node& old = rewriter.original();
    const ValueId unquantized = ahead_of_quantizer(old.inputs[0]);
    const bool is_stem = !candidates_[old.outputs[0]] && graph_.producer(unquantized) == nullptr;
    if (!allowed_(old) || (is_stem && picture_ == PictureInput::raw)) {
      return {rewriter.add(conv.op, {rewriter.translated(unquantized), conv.inputs[1], conv.inputs[2]})};
    }
    const std::optional<Coded>& input = coded_[old.inputs[0]];
    if (!input || !candidates_[old.outputs[0]]) return {};
    const std::optional<Int8Weights> weights =
        recover_weights(graph_.constant(old.inputs[1]), graph_.constant(old.inputs[2]), input->quantizer.scale,
                        whole_sums_[old.outputs[0]]);
    if (!weights) return {};
    return {add_int8_conv(rewriter, conv, input->codes, input->quantizer.zero, *weights)};
  }

  /// What a Quantize and Dequantize pair turned into `x`, or `x` itself. A quantizer whose lowest value is its zero
  /// point may stand for the ReLU of the layer before it, and is kept.
  ValueId ahead_of_quantizer(ValueId x) const {
    const Node* dequantize = graph_.producer(x);
    if (!coded_[x] || dequantize->op.as<Dequantize>() == nullptr) return x;
    const Node* quantize = graph_.producer(dequantize->inputs[0]);
    if (quantize == nullptr || quantize->op.as<Quantize>() == nullptr) return x;
    const Quantizer quantizer = coded_[x]->quantizer;
    const ValueId source = quantize->inputs[0];
    const bool may_be_relu = quantizer.zero == -unsigned_shift && graph_.producer(source) != nullptr;
    return quantizer_of(graph_, *quantize) == quantizer && !may_be_relu ? source : x;
  }

  const Graph& graph_;
  const LayerFilter& allowed_;
  PictureInput picture_;
  std::vector<bool> whole_sums_ = rounded_values(graph_);
  std::vector<bool> candidates_;
  std::vector<ValueId> codes_;               ///< for an 8-bit value, its int8 form in the new graph, or -1
  std::vector<std::optional<Coded>> coded_;  ///< for a float value
  std::map<std::pair<ValueId, Quantizer>, ValueId> quantized_;
};

}  // namespace

Graph lower_quantizers(const Graph& graph, const LayerFilter& allowed, PictureInput picture) {
  QuantizerLowering lowering(graph, allowed, picture);
  const Rule rule{"lower quantizers",
                  [&](Rewriter& rewriter, const Node& node) { return lowering.lower(rewriter, node); }};
  return rewrite_once(graph, {&rule, 1});
}

}  // namespace kiln
