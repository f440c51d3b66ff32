#pragma once

#include "graph/graph.h"
#include "plan/draft.h"

// What make_plan() does, in its order.
namespace kiln {

/// Turns conv(concat(upsample(a), b)) into conv(b) + upsample(conv(a)), for 1x1 convolutions.
Graph split_upsampling(const Graph& graph, const PlanTraits& traits);

/// Where float16 may stand in for the graph's float32.
struct HalfValues {
  std::vector<bool> stored;      ///< by value
  std::vector<bool> multiplied;  ///< by a node's first result: whether the node may round its operands
};
HalfValues half_values(const Graph& graph, const PlanTraits& traits);

/// A step for each node that computes, a view for each that moves, and a copy wherever a view will not do.
Draft translate(const Graph& graph, const PlanTraits& traits);

/// Removes copies by having their elements written, and read, where they were to be copied.
void elide_copies(Draft& draft);

/// How far inline_maps() goes.
enum class Inlining {
  cautious,  ///< maps are split only at padding, and only what costs less than a load is computed twice
  bold,      ///< maps are split where that adds no step, and an element may be computed a few times
};

/// Computes maps inside the maps that read them. Returns whether anything changed.
bool inline_maps(Draft& draft, Inlining inlining);
/// Turns maps into stores of the heavy steps that they read. Returns whether anything changed.
bool sink_maps(Draft& draft);

/// Reorders the channels between convolutions, so that stores take and write neighbours.
void order_channels(Draft& draft);

/// Makes one map of two that read the same elements and do little with them: the halves of a box, say.
void merge_maps(Draft& draft);
/// Makes one convolution of those that read the same view through the same window, and one store of neighbours.
void merge_siblings(Draft& draft);

/// Removes a step that doubles a picture, where only stores read its result: they take the small one as their operand.
/// It comes last, since no other phase knows such operands.
void read_coarsely(Draft& draft);

/// For merge_siblings(): puts a convolution's plain results, such as queries, keys and values, side by side in one
/// buffer.
void join_buffers(Draft& draft, StepId id);

/// Moves what is still used of a buffer, where fusion has left holes in it, to a smaller one.
void trim_buffers(Draft& draft);

}  // namespace kiln
