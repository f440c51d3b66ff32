#pragma once

#include <optional>

#include "graph/graph.h"
#include "ops/movement.h"

// PyTorch exports `x[a:b, ..., c:d:e] = y` as a ScatterND that lists every position.
namespace kiln {

/// The part of a tensor of `shape` that ScatterND's `indices` list in row-major order, if it is a slice with positive
/// steps. The updates then need only a reshape to its `sizes`. Throws Error for an index out of range.
std::optional<Slice> assigned_slice(const Tensor& indices, const Shape& shape);

/// `data` with `part` replaced by `updates`, of shape `part.sizes`, decomposed into Slice, Reshape and Concat.
ValueId assign_slice(Graph& graph, ValueId data, const Slice& part, ValueId updates);

}  // namespace kiln
