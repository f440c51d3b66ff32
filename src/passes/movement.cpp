#include "ops/movement.h"

#include <algorithm>

#include "ops/build.h"
#include "ops/gather.h"
#include "ops/resample.h"
#include "ops/support.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace kiln::rules {
namespace {

/// The range that lists `indices`, if they are evenly spaced and do not repeat.
std::optional<build::Range> as_range(const std::vector<int64_t>& indices) {
  if (indices.empty()) return std::nullopt;
  const build::Range range{indices[0], std::ssize(indices), indices.size() > 1 ? indices[1] - indices[0] : 1};
  for (int64_t i = 0; i < range.size; ++i) {
    if (indices[i] != range.start + i * range.step || range.step == 0) return std::nullopt;
  }
  return range;
}

/// How often `indices` list each position of an axis of `size` in turn; 0 where they do something else.
int64_t repeat_count(const std::vector<int64_t>& indices, int64_t size) {
  if (size == 0 || std::ssize(indices) % size != 0) return 0;
  const int64_t count = std::ssize(indices) / size;
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    if (indices[i] != i / count) return 0;
  }
  return count;
}

/// Repeats each element in place, `counts` times along each axis.
ValueId repeat_elements(Graph& graph, ValueId x, const Shape& counts) {
  Shape narrow;
  Shape wide;
  Shape result = graph.shape(x);
  for (size_t axis = 0; axis < counts.size(); ++axis) {
    narrow.push_back(result[axis]);
    wide.push_back(result[axis]);
    if (counts[axis] == 1) continue;
    narrow.push_back(1);
    wide.push_back(counts[axis]);
    result[axis] *= counts[axis];
  }
  return build::reshape(graph, build::expand(graph, build::reshape(graph, x, narrow), wide), result);
}

/// One slice for two that follow each other along `axis` of the same value, or nothing.
std::optional<ValueId> joined_slices(Rewriter& rewriter, ValueId a, ValueId b, int axis) {
  const auto first = rewriter.producer<Slice>(a);
  const auto second = rewriter.producer<Slice>(b);
  if (!first || !second || first.inputs != second.inputs || first->steps != second->steps) return std::nullopt;
  const int64_t end = first->starts[axis] + first->sizes[axis] * first->steps[axis];
  if (with_size(first->starts, axis, end) != second->starts) return std::nullopt;
  Slice both = *first.op;
  both.sizes[axis] += second->sizes[axis];
  return build::slice(rewriter.builder(), first.inputs[0], both);
}

}  // namespace

Replacement drop_idle_moves(Rewriter& rewriter, const Node& node) {
  const Shape& shape = rewriter.shape(node.inputs[0]);
  bool is_idle = node.op.as<Concat>() != nullptr && node.inputs.size() == 1;
  if (const auto* reshape = node.op.as<Reshape>()) is_idle = reshape->shape == shape;
  if (const auto* expand = node.op.as<Expand>()) is_idle = expand->shape == shape;
  if (const auto* slice = node.op.as<Slice>())
    is_idle = slice->sizes == shape && is_all(slice->starts, 0) && is_all(slice->steps, 1);
  if (const auto* transpose = node.op.as<Transpose>())
    is_idle = std::is_sorted(transpose->order.begin(), transpose->order.end());
  return is_idle ? Replacement{node.inputs[0]} : Replacement{};
}

Replacement join_moves(Rewriter& rewriter, const Node& node) {
  if (const auto* outer = node.op.as<Reshape>()) {
    const auto inner = rewriter.producer<Reshape>(node.inputs[0]);
    if (inner) return {build::reshape(rewriter.builder(), inner.inputs[0], outer->shape)};
  }
  if (const auto* outer = node.op.as<Transpose>()) {
    const auto inner = rewriter.producer<Transpose>(node.inputs[0]);
    if (!inner) return {};
    std::vector<int> order = outer->order;
    for (int& axis : order) axis = inner->order[axis];
    return {build::transpose(rewriter.builder(), inner.inputs[0], order)};
  }
  if (const auto* outer = node.op.as<Slice>()) {
    const auto inner = rewriter.producer<Slice>(node.inputs[0]);
    if (!inner) return {};
    Slice both = *outer;
    for (size_t axis = 0; axis < both.sizes.size(); ++axis) {
      both.starts[axis] = inner->starts[axis] + both.starts[axis] * inner->steps[axis];
      both.steps[axis] *= inner->steps[axis];
    }
    return {build::slice(rewriter.builder(), inner.inputs[0], both)};
  }
  return {};
}

// Only where the slice lies within one part: for more, it is cheaper to let it be a view of the whole.
Replacement slice_concat_parts(Rewriter& rewriter, const Node& node) {
  const auto* slice = node.op.as<Slice>();
  const auto concat = slice != nullptr ? rewriter.producer<Concat>(node.inputs[0]) : Match<Concat>();
  if (!concat) return {};
  const int axis = concat->axis;
  Slice inside = *slice;
  for (const ValueId part : concat.inputs) {
    const int64_t first = inside.starts[axis];
    const int64_t last = first + (inside.sizes[axis] - 1) * inside.steps[axis];
    const int64_t size = rewriter.shape(part)[axis];
    if (std::min(first, last) >= 0 && std::max(first, last) < size)
      return {build::slice(rewriter.builder(), part, inside)};
    inside.starts[axis] -= size;
  }
  return {};
}

Replacement simplify_concat(Rewriter& rewriter, const Node& node) {
  const auto* concat = node.op.as<Concat>();
  if (concat == nullptr) return {};
  std::vector<ValueId> parts;
  for (const ValueId part : node.inputs) {
    const auto both = parts.empty() ? std::nullopt : joined_slices(rewriter, parts.back(), part, concat->axis);
    if (both) parts.pop_back();
    parts.push_back(both.value_or(part));
  }
  if (parts.size() == node.inputs.size()) return {};
  return {build::concat(rewriter.builder(), parts, concat->axis)};
}

Replacement gather_by_slice(Rewriter& rewriter, const Node& node) {
  const auto* gather = node.op.as<Gather>();
  if (gather == nullptr || !has_constant_weights(rewriter, node)) return {};
  const int64_t size = rewriter.shape(node.inputs[0])[gather->axis];
  std::vector<int64_t> indices = to_vector<int64_t>(rewriter.constant(node.inputs[1]));
  for (int64_t& index : indices) {
    if (index < -size || index >= size) return {};
    if (index < 0) index += size;
  }
  const std::optional<build::Range> range = as_range(indices);
  if (!range) return {};
  Graph& graph = rewriter.builder();
  return {build::reshape(graph, build::slice(graph, node.inputs[0], gather->axis, *range), rewriter.result_shape())};
}

// A gather reads int32 as well, and so need not wait for a map that widens it.
Replacement keep_indices_narrow(Rewriter& rewriter, const Node& node) {
  if (node.op.as<Gather>() == nullptr && node.op.as<GatherND>() == nullptr) return {};
  std::vector<Op> moves;
  const Node* source = rewriter.graph().producer(node.inputs[1]);
  for (; source != nullptr && (source->op.as<Reshape>() || source->op.as<Slice>() || source->op.as<Transpose>());
       source = rewriter.graph().producer(source->inputs[0])) {
    moves.insert(moves.begin(), source->op);
  }
  if (source == nullptr || !applies(*source, ScalarOp::cast) ||
      rewriter.type(source->inputs[0]).type != DataType::int32)
    return {};
  ValueId indices = source->inputs[0];
  if (rewriter.type(node.inputs[1]).type != DataType::int64) return {};
  for (const Op& move : moves) indices = rewriter.add(move, {indices});
  return {rewriter.add(node.op, {node.inputs[0], indices})};
}

Replacement resample_by_moves(Rewriter& rewriter, const Node& node) {
  const auto* resample = node.op.as<Resample>();
  if (resample == nullptr) return {};
  const Shape& shape = rewriter.shape(node.inputs[0]);
  Slice taken{Shape(shape.size(), 0), Shape(shape.size(), 1), shape};
  Shape counts(shape.size(), 1);
  for (const AxisTaps& table : resample->axes) {
    if (table.indices.shape()[1] != 1) return {};
    const std::vector<int64_t> indices = to_vector<int64_t>(table.indices);
    if (const std::optional<build::Range> range = as_range(indices)) {
      taken.starts[table.axis] = range->start;
      taken.steps[table.axis] = range->step;
      taken.sizes[table.axis] = range->size;
    } else {
      counts[table.axis] = repeat_count(indices, shape[table.axis]);
      if (counts[table.axis] == 0) return {};
    }
  }
  Graph& graph = rewriter.builder();
  return {repeat_elements(graph, build::slice(graph, node.inputs[0], taken), counts)};
}

}  // namespace kiln::rules
