#include "passes/matching.h"

#include <algorithm>

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/support.h"

namespace kiln::rules {
namespace {

/// The axis of `from` that a reshape to `to` leaves whole as `axis`, or -1.
int axis_before_reshape(const Shape& from, const Shape& to, int axis) {
  const Shape units = dense_strides(from);
  for (int old = 0; old < std::ssize(from); ++old) {
    if (from[old] == to[axis] && units[old] == dense_strides(to)[axis]) return old;
  }
  return -1;
}

}  // namespace

bool applies(const Node& node, ScalarOp op) {
  const auto* elementwise = node.op.as<Elementwise>();
  return elementwise != nullptr && elementwise->function.op == op;
}

std::vector<ValueId> operands_of(Rewriter& rewriter, ValueId value, ScalarOp op) {
  const Node* node = rewriter.graph().producer(value);
  if (node == nullptr || !applies(*node, op)) return {};
  return rewriter.producer<Elementwise>(value).inputs;
}

std::optional<double> scalar_of(const Rewriter& rewriter, ValueId value) {
  const Tensor& constant = rewriter.constant(value);
  if (!constant || constant.count() != 1 || constant.type() != DataType::float32) return std::nullopt;
  return *constant.data<float>();
}

bool has_constant_weights(const Rewriter& rewriter, const Node& node) {
  return std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                     [&](ValueId id) { return bool(rewriter.constant(id)); });
}

bool is_all(const Shape& sizes, int64_t value) {
  return std::all_of(sizes.begin(), sizes.end(), [&](int64_t size) { return size == value; });
}

std::optional<ValueId> without_softmax(Rewriter& rewriter, ValueId value, int axis) {
  const Trail trail(rewriter, value, axis);
  const auto softmax = rewriter.producer<Softmax>(trail.origin());
  if (!softmax || softmax->log || softmax->axis != trail.axis()) return std::nullopt;
  return trail.replay(rewriter, softmax.inputs[0]);
}

Trail::Trail(Rewriter& rewriter, ValueId value, int axis) : origin_(value), axis_(axis) {
  while (rewriter.use_count(origin_) <= 1) {
    if (const auto transpose = rewriter.producer<Transpose>(origin_)) {
      moves_.push_back({*transpose.op, axis_});
      if (axis_ >= 0) axis_ = transpose->order[axis_];
      origin_ = transpose.inputs[0];
    } else if (const auto reshape = rewriter.producer<Reshape>(origin_)) {
      const int old = axis_ < 0 ? -1 : axis_before_reshape(rewriter.shape(reshape.inputs[0]), reshape->shape, axis_);
      if (axis_ >= 0 && old < 0) break;
      moves_.push_back({*reshape.op, std::exchange(axis_, old)});
      origin_ = reshape.inputs[0];
    } else {
      break;
    }
  }
}

ValueId Trail::replay(Rewriter& rewriter, ValueId value) const {
  const int64_t size = axis_ < 0 ? 0 : rewriter.shape(value)[axis_];
  for (auto move = moves_.rbegin(); move != moves_.rend(); ++move) {
    const auto* reshape = move->op.as<Reshape>();
    const bool is_resized = reshape != nullptr && axis_ >= 0;
    value = rewriter.add(is_resized ? Reshape{with_size(reshape->shape, move->axis, size)} : move->op, {value});
  }
  return value;
}

}  // namespace kiln::rules
