#pragma once

#include "graph/graph.h"

namespace kiln {

/// Throws Error, naming the node, for weights that are NaN or, in a convolution or a matrix product, infinite.
void check_weights(const Graph& graph);

}  // namespace kiln
