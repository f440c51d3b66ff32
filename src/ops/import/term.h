#pragma once

#include <optional>
#include <vector>

#include "ops/build.h"

namespace kiln::importing {

class Term;
using Terms = std::vector<Term>;
struct Extents;
struct Sequence;

/// A value in a growing graph, with which an operator's decomposition reads as its formula. Axes are never negative.
class Term {
 public:
  /// An absent input: false as a condition.
  Term() = default;
  Term(Graph& graph, ValueId id) : graph_(&graph), id_(id) {}

  explicit operator bool() const { return graph_ != nullptr; }
  Graph& graph() const { return *graph_; }
  ValueId id() const { return id_; }
  const TensorType& tensor_type() const { return graph_->type(id_); }
  DataType type() const { return tensor_type().type; }
  const Shape& shape() const { return tensor_type().shape; }
  int rank() const { return tensor_type().rank(); }
  int64_t count() const { return tensor_type().count(); }
  /// Throws Error for an axis that it lacks.
  int64_t size(int axis) const;
  /// Null unless the value is known at build time.
  const Tensor& constant() const { return graph_->constant(id_); }
  /// The value of a constant with one element.
  std::optional<double> single_value() const;
  /// Whether this is a constant of booleans that all equal `value`.
  bool is_all(bool value) const;

  /// Null unless its shape depends on the data. Of the operations below, only cast() keeps them.
  const Extents* extents() const { return extents_; }
  Term with_extents(const Extents* extents) const;
  /// Null for a tensor.
  const Sequence* sequence() const { return sequence_; }
  Term standing_for(const Sequence* sequence) const;

  /// A scalar of this term's type.
  Term like(double value) const;
  /// Adds `op`, with this term as its first input.
  Term apply(Op op, const Terms& others = {}) const;
  Terms apply_multi(Op op, const Terms& others = {}) const;
  Term map(ScalarOp op, float alpha = 0, float beta = 0) const;
  Term cast(DataType type) const;

  Term reshape(Shape shape) const;
  Term flat() const { return reshape({count()}); }
  Term unsqueeze(int axis) const;
  Term squeeze(int axis) const;
  Term along_axis(int axis, int rank) const;
  Term transpose(std::vector<int> order) const;
  Term move_axis(int from, int to) const;
  /// Swaps the last two axes.
  Term transposed() const;
  Term expand(Shape shape) const;
  Term slice(int axis, build::Range range) const;
  /// Drops `axis`, keeping one position of it.
  Term at(int axis, int64_t position) const { return slice(axis, {position, 1}).squeeze(axis); }
  Term reversed(int axis) const { return slice(axis, {size(axis) - 1, size(axis), -1}); }
  /// A negative amount crops.
  Term padded(int axis, int64_t before, int64_t after, Term fill) const;
  /// Takes the positions that `indices` lists. Throws Error for a constant index out of range.
  Term gather(int axis, Term indices) const;
  Term reduce(Reduce::Kind kind, std::vector<int> axes) const;

 private:
  Term with(ValueId id) const { return {*graph_, id}; }

  Graph* graph_ = nullptr;
  ValueId id_ = -1;
  const Extents* extents_ = nullptr;
  const Sequence* sequence_ = nullptr;
};

Term constant(Graph& graph, Tensor value);
/// The int64 vector 0, 1, ... `count - 1`.
Term positions(Graph& graph, int64_t count);
/// Throws Error where a table that import works out would be past the limit on folded constants.
void require_table_size(const Shape& shape);

Term combine(ScalarOp op, Term a, Term b);
Term either(Term condition, Term if_true, Term if_false);
Term concat(const Terms& parts, int axis);
/// Joins parts of one shape along a new axis.
Term stack(Terms parts, int axis);
Term matmul(Term a, Term b);

inline Term operator+(Term a, Term b) { return combine(ScalarOp::add, a, b); }
inline Term operator-(Term a, Term b) { return combine(ScalarOp::sub, a, b); }
inline Term operator*(Term a, Term b) { return combine(ScalarOp::mul, a, b); }
inline Term operator/(Term a, Term b) { return combine(ScalarOp::div, a, b); }
inline Term operator+(Term a, double b) { return b == 0 ? a : a + a.like(b); }
inline Term operator-(Term a, double b) { return b == 0 ? a : a - a.like(b); }
inline Term operator*(Term a, double b) { return b == 1 ? a : a * a.like(b); }
inline Term operator/(Term a, double b) { return b == 1 ? a : a / a.like(b); }
inline Term less_than(Term a, Term b) { return combine(ScalarOp::less, a, b); }
inline Term equal_to(Term a, Term b) { return combine(ScalarOp::equal, a, b); }
inline Term minimum(Term a, Term b) { return combine(ScalarOp::min, a, b); }
inline Term maximum(Term a, Term b) { return combine(ScalarOp::max, a, b); }

}  // namespace kiln::importing
