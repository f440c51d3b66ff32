#pragma once

#include "graph/graph.h"
#include "plan/backend.h"

namespace kiln {

/// A convolution reads a plan input of up to this many channels where it lies, whatever its strides and type.
constexpr int64_t most_picture_channels = 4;

/// Takes any graph, and does best on one from optimize().
///
/// A convolution never reads an output buffer. Pictures aside, its input has channel stride 1 and aligned pixels, and
/// for a float16 operand is not float32. The padding after a pixel's channels is never written, and may hold anything.
Plan make_plan(const Graph& graph, const PlanTraits& traits);

}  // namespace kiln
