// A DETR computes a box for each of thousands of rows, and then keeps a few hundred. Keeping them first is the same.

#include <algorithm>

#include "ops/build.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/support.h"
#include "passes/rules.h"

namespace kiln::rules {
namespace {

/// Whether an Expand has made the indices the same all along their last axis.
bool picks_whole_rows(const Graph& graph, ValueId indices) {
  const Node* node = graph.producer(indices);
  while (node != nullptr && node->op.as<Reshape>() != nullptr) node = graph.producer(node->inputs[0]);
  if (node == nullptr || node->op.as<Expand>() == nullptr) return false;
  const Shape &from = graph.shape(node->inputs[0]), &to = graph.shape(node->outputs[0]);
  int64_t repeats = 1;
  for (size_t back = 1; back <= to.size() && (back > from.size() || from[from.size() - back] == 1); ++back)
    repeats *= to[to.size() - back];
  return repeats % graph.shape(indices).back() == 0;
}

bool has_rows(const Shape& shape) { return shape.size() > 1 && shape[shape.size() - 2] > 1; }

/// Whether only one reader needs the value, and it comes row by row from a linear layer.
bool follows_linear_layer(const Rewriter& rewriter, ValueId value) {
  const Node* node = rewriter.graph().producer(value);
  if (node == nullptr || rewriter.use_count(value) > 1 || !has_rows(rewriter.shape(value))) return false;
  if (node->op.as<MatMul>() != nullptr) return static_cast<bool>(rewriter.constant(node->inputs[1]));
  return node->op.as<Elementwise>() != nullptr &&
         std::any_of(node->inputs.begin(), node->inputs.end(),
                     [&](ValueId id) { return follows_linear_layer(rewriter, id); });
}

/// `rows` is [..., kept, 1].
ValueId kept_rows(Rewriter& rewriter, ValueId value, ValueId rows) {
  const Shape shape = rewriter.shape(value);
  if (!has_rows(shape)) return value;
  if (!follows_linear_layer(rewriter, value)) {
    const int axis = rewriter.type(rows).rank() - 2;
    const Shape kept = with_size(rewriter.shape(rows), axis + 1, shape.back());
    const ValueId all = build::expand(rewriter.builder(), value, with_size(kept, axis, shape[shape.size() - 2]));
    return rewriter.add(GatherElements{axis}, {all, build::expand(rewriter.builder(), rows, kept)});
  }
  Node node = *rewriter.graph().producer(value);
  const bool is_product = static_cast<bool>(rewriter.producer<MatMul>(value));
  rewriter.producer<Elementwise>(value);  // for its sources
  for (ValueId& input : std::span(node.inputs).first(is_product ? 1 : node.inputs.size()))
    input = kept_rows(rewriter, input, rows);
  return rewriter.add(node.op, node.inputs);
}

}  // namespace

Replacement gather_before_linear_layers(Rewriter& rewriter, const Node& node) {
  constexpr int64_t least_saving = 8;
  const auto* gather = node.op.as<GatherElements>();
  if (gather == nullptr) return {};
  const Shape data = rewriter.shape(node.inputs[0]), kept = rewriter.result_shape();
  const int axis = gather->axis;
  if (axis != std::ssize(data) - 2 || element_count(kept) == 0 || with_size(data, axis, kept[axis]) != kept ||
      least_saving * kept[axis] > data[axis])
    return {};
  if (!follows_linear_layer(rewriter, node.inputs[0]) || !picks_whole_rows(rewriter.graph(), node.inputs[1])) return {};
  return {kept_rows(rewriter, node.inputs[0], build::slice(rewriter.builder(), node.inputs[1], axis + 1, {0, 1}))};
}

}  // namespace kiln::rules
