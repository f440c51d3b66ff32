#pragma once

#include <vector>

#include "engine/recipe.h"
#include "graph/graph.h"

namespace kiln {

/// `automatic` where no pin matches. A name goes ahead of a pattern, and a longer pattern ahead of a shorter one.
Precision pinned_precision(const std::vector<LayerPin>& pins, const Node& node);

}  // namespace kiln
