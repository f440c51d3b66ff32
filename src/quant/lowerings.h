#pragma once

#include <optional>

#include "graph/rewriter.h"
#include "quant/lower.h"
#include "quant/weights.h"

// The two halves of lower_to_int8(), and what they share.
namespace kiln {

Graph lower_quantizers(const Graph& graph, const LayerFilter& allowed, PictureInput picture);
Graph lower_with_ranges(const Graph& graph, const RangeTable& ranges, const LayerFilter& allowed);

/// Whether each of the node's results is one of its inputs' elements, chosen by place or as the largest. Quantizing
/// before such a node gives what quantizing after it does.
bool only_moves(const Node& node);

/// For each value, whether it is the result of a convolution that Int8Conv can compute and that gains by it.
/// A first layer gains too if its input `is_quantized` in any case.
std::vector<bool> int8_candidates(const Graph& graph, bool is_quantized = false);

/// Adds round(x / scale) + zero as int8. `scale` and `zero` are float32, and broadcast to `x`.
ValueId add_quantize(Rewriter& rewriter, ValueId x, const Tensor& scale, const Tensor& zero);
/// Adds (q - zero) * scale.
ValueId add_dequantize(Rewriter& rewriter, ValueId q, const Tensor& scale, const Tensor& zero);

/// Adds `conv`, a node of the new graph, as an Int8Conv of `input`.
ValueId add_int8_conv(Rewriter& rewriter, const Node& conv, ValueId input, int input_zero, const Int8Weights& weights);

/// Where the node adds two convolutions' results, as a ResNet does in each stage's first block: the operand whose
/// convolution's input is ready first.
std::optional<size_t> projected_shortcut(const Graph& graph, const Node& node);

}  // namespace kiln
