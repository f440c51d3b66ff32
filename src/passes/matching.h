#pragma once

#include <optional>
#include <vector>

#include "graph/rewriter.h"
#include "ops/scalar.h"

// What rules share in finding their patterns.
namespace kiln::rules {

/// Whether the node is an Elementwise of `op`.
bool applies(const Node& node, ScalarOp op);
/// The operands of the Elementwise `op` that makes `value`; empty where something else does.
std::vector<ValueId> operands_of(Rewriter& rewriter, ValueId value, ScalarOp op);
/// The value of a float32 constant with one element.
std::optional<double> scalar_of(const Rewriter& rewriter, ValueId value);
/// Whether the node's inputs after the first are all constants.
bool has_constant_weights(const Rewriter& rewriter, const Node& node);

bool is_all(const Shape& sizes, int64_t value);

/// What the moves that make `value` would make of the input of the Softmax before them, if that is along `axis`.
std::optional<ValueId> without_softmax(Rewriter& rewriter, ValueId value, int axis);

/// Follows one axis of a value back through Reshape and Transpose nodes that have one reader each.
class Trail {
 public:
  /// An `axis` of -1 follows none, and never stops early.
  Trail(Rewriter& rewriter, ValueId value, int axis);

  ValueId origin() const { return origin_; }
  int axis() const { return axis_; }
  /// Makes the same moves from `value`, which may differ from the origin in its size along the axis.
  ValueId replay(Rewriter& rewriter, ValueId value) const;

 private:
  struct Move {
    Op op;
    int axis;  ///< in its result
  };

  ValueId origin_;
  int axis_;
  std::vector<Move> moves_;  ///< the last first
};

}  // namespace kiln::rules
