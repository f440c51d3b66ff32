#pragma once

#include "graph/graph.h"

// Inputs: x, a float32 scale, and a zero point of the integer type. Scale and zero point have one shape: rank 0, where
// `axis` is 0 and means nothing, or a vector along `axis`. Neither need be a constant.
namespace kiln {

/// float32 to the zero point's type: round(x / scale) + zero point, saturated.
struct Quantize {
  int axis = 0;
  KILN_OP(Quantize);
};

/// The zero point's type to float32: (x - zero point) * scale.
struct Dequantize {
  int axis = 0;
  KILN_OP(Dequantize);
};

/// Adds the same computation as Elementwise nodes.
ValueId decompose(Graph& graph, const Quantize& op, const std::vector<ValueId>& inputs);
ValueId decompose(Graph& graph, const Dequantize& op, const std::vector<ValueId>& inputs);

}  // namespace kiln
