#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "onnx/model.h"
#include "quant/range_table.h"

namespace kiln {

/// Whether a convolution may compute in INT8. One that may not also reads its input from ahead of any quantizer.
using LayerFilter = std::function<bool(const Node& conv)>;

/// How a first convolution that stays in floating point reads a graph input on which the model has a quantizer.
/// `raw` saves a pass over the picture, and differs by that quantizer's rounding and clipping.
enum class PictureInput { quantized, raw };

/// Turns convolutions into Int8Conv, and quantizes each tensor right where it is made, so that it stays INT8 through
/// whatever only moves it. The scales come from `ranges` or, where that is empty, from the graph's own quantizers.
/// Takes a graph from optimize() with `keep_quantization`; the result wants another optimize().
Graph lower_to_int8(const Graph& graph, const RangeTable& ranges, const LayerFilter& allowed,
                    PictureInput picture = PictureInput::quantized);

/// Whether activations are quantized in the graph itself.
bool has_quantizers(const Graph& graph);

/// Whether the model holds any operator that quantizes to integers, or reads such values.
bool is_quantized(const onnx::Model& model);
/// Whether it holds integer sums as floats, which FP16 cannot.
bool has_integer_sums(const onnx::Model& model);
/// Whether it has BF16 values, whose range FP16 lacks.
bool has_bfloat16(const onnx::Model& model);

/// The ONNX node by which a convolution is known.
std::string layer_name(const Node& node);
/// Whether any of the node's sources matches `pattern`, in which `*` is any text and `?` any one character.
bool matches_layer(const Node& node, std::string_view pattern);
/// Allows the layers that match none of `patterns`.
LayerFilter all_layers_but(std::vector<std::string> patterns);

}  // namespace kiln
