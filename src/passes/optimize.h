#pragma once

#include "graph/graph.h"

namespace kiln {

struct OptimizeOptions {
  /// Leaves Quantize and Dequantize nodes in place and folds nothing through them or into a linear layer's input.
  /// Otherwise they become Elementwise.
  bool keep_quantization = false;
};

/// The same function, up to float rounding, in the forms that plans run best. Weights that no rule changes keep their
/// storage, and a value that is still computed keeps its names.
Graph optimize(const Graph& graph, const OptimizeOptions& options = {});

}  // namespace kiln
