#include "ops/import/term.h"

#include "base/limits.h"
#include "ops/gather.h"
#include "ops/support.h"

namespace kiln::importing {
namespace {

/// TensorRT before 9 narrows int64 to int32, so files that were edited for it mix the two.
Term widened_to(Term x, Term other) {
  return x.type() == DataType::int32 && other.type() == DataType::int64 ? x.cast(DataType::int64) : x;
}

}  // namespace

int64_t Term::size(int axis) const {
  require_axis(tensor_type(), axis);
  return shape()[axis];
}

std::optional<double> Term::single_value() const {
  if (!constant() || count() != 1) return std::nullopt;
  return to_vector<double>(constant())[0];
}

bool Term::is_all(bool value) const {
  if (!constant()) return false;
  const std::span<const bool> flags = elements<bool>(constant());
  return std::find(flags.begin(), flags.end(), !value) == flags.end();
}

Term Term::with_extents(const Extents* extents) const {
  Term result = *this;
  result.extents_ = extents;
  return result;
}

Term Term::standing_for(const Sequence* sequence) const {
  Term result = *this;
  result.sequence_ = sequence;
  return result;
}

Term Term::like(double value) const { return with(build::scalar(*graph_, value, type())); }

Terms Term::apply_multi(Op op, const Terms& others) const {
  std::vector<ValueId> inputs{id_};
  for (const Term& other : others) inputs.push_back(other.id_);
  Terms results;
  for (const ValueId id : graph_->add_multi(std::move(op), std::move(inputs))) results.push_back(with(id));
  return results;
}

Term Term::apply(Op op, const Terms& others) const { return apply_multi(std::move(op), others)[0]; }

Term Term::map(ScalarOp op, float alpha, float beta) const {
  return with(build::unary(*graph_, {op, alpha, beta}, id_));
}

Term Term::cast(DataType type) const { return with(build::cast(*graph_, id_, type)).with_extents(extents_); }
Term Term::reshape(Shape shape) const { return with(build::reshape(*graph_, id_, std::move(shape))); }

Term Term::unsqueeze(int axis) const {
  if (axis > 0) require_axis(tensor_type(), axis - 1);
  return with(build::unsqueeze(*graph_, id_, axis));
}

Term Term::squeeze(int axis) const { return with(build::squeeze(*graph_, id_, axis)); }
Term Term::along_axis(int axis, int rank) const { return with(build::along_axis(*graph_, id_, axis, rank)); }
Term Term::transpose(std::vector<int> order) const { return with(build::transpose(*graph_, id_, std::move(order))); }
Term Term::move_axis(int from, int to) const { return with(build::move_axis(*graph_, id_, from, to)); }
Term Term::transposed() const { return move_axis(rank() - 1, rank() - 2); }
Term Term::expand(Shape shape) const { return with(build::expand(*graph_, id_, std::move(shape))); }
Term Term::slice(int axis, build::Range range) const { return with(build::slice(*graph_, id_, axis, range)); }

Term Term::padded(int axis, int64_t before, int64_t after, Term fill) const {
  const int64_t total = size(axis) + before + after;
  if (total < 0) fail("the pads crop more than the whole of an axis of size {}", size(axis));
  const int64_t head = std::clamp<int64_t>(before, 0, total);
  const int64_t tail = std::clamp<int64_t>(after, 0, total - head);
  const Term kept = slice(axis, {std::max<int64_t>(-before, 0), total - head - tail});
  if (head == 0 && tail == 0) return kept;
  return concat({fill.expand(with_size(shape(), axis, head)), kept, fill.expand(with_size(shape(), axis, tail))}, axis);
}

Term Term::gather(int axis, Term indices) const {
  const Term result = apply(Gather{axis}, {indices});
  if (indices.constant()) {
    for (const int64_t index : to_vector<int64_t>(indices.constant())) checked_index(index, size(axis));
  }
  return result;
}

Term Term::reduce(Reduce::Kind kind, std::vector<int> axes) const {
  return with(build::reduce(*graph_, kind, id_, std::move(axes)));
}

Term constant(Graph& graph, Tensor value) { return {graph, graph.add_constant(std::move(value))}; }

void require_table_size(const Shape& shape) {
  limits::require(TensorType{DataType::int64, shape}.bytes(), limits::folded_tensor_bytes,
                  "bytes in a folded constant");
}

Term positions(Graph& graph, int64_t count) {
  require_table_size({count});
  Tensor list(DataType::int64, {count});
  for (int64_t i = 0; i < count; ++i) list.data<int64_t>()[i] = i;
  return constant(graph, list);
}

Term combine(ScalarOp op, Term a, Term b) {
  return {a.graph(), build::binary(a.graph(), op, widened_to(a, b).id(), widened_to(b, a).id())};
}

Term either(Term condition, Term if_true, Term if_false) {
  return {condition.graph(), build::select(condition.graph(), condition.id(), widened_to(if_true, if_false).id(),
                                           widened_to(if_false, if_true).id())};
}

Term concat(const Terms& parts, int axis) {
  if (parts.empty()) fail("there is nothing to concatenate");
  std::vector<ValueId> ids;
  const auto is_int64 = [](Term part) { return part.type() == DataType::int64; };
  const auto widest = std::find_if(parts.begin(), parts.end(), is_int64);
  for (const Term& part : parts) ids.push_back((widest == parts.end() ? part : widened_to(part, *widest)).id());
  return {parts[0].graph(), build::concat(parts[0].graph(), std::move(ids), axis)};
}

Term stack(Terms parts, int axis) {
  for (Term& part : parts) part = part.unsqueeze(axis);
  return concat(parts, axis);
}

Term matmul(Term a, Term b) { return {a.graph(), build::matmul(a.graph(), a.id(), b.id())}; }

}  // namespace kiln::importing
