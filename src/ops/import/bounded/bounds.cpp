#include "ops/import/bounded/bounds.h"

#include <algorithm>

#include "base/limits.h"
#include "ops/assertion.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/non_zero.h"
#include "ops/support.h"

namespace kiln::importing::bounded {
namespace {

/// Whether the elements precede all padding in memory.
bool is_packed(const Sizes& sizes) {
  const auto first = std::ranges::find_if(sizes, [](const Size& size) { return size != 1; });
  return first == sizes.end() || std::all_of(first + 1, sizes.end(), is_fixed);
}

Term resized(Term x, int axis, int64_t size) { return x.padded(axis, 0, size - x.size(axis), x.like(0)); }

Term inside(Term x, int axis) { return sizes_of(x)[axis].covers(x.graph(), x.size(axis)).along_axis(axis, x.rank()); }

}  // namespace

Sizes sizes_of(Term x) { return x.extents() != nullptr ? x.extents()->sizes : as_sizes(x.shape()); }

Shape bound_of(const Sizes& sizes) {
  Shape shape;
  double count = 1;
  for (const Size& size : sizes) {
    if (size.most() < 0) fail("a size is negative");
    count *= std::max(size.most(), 1.0);
    if (count > static_cast<double>(limits::bounded_elements)) fail("a size has no bound, or a huge one");
    shape.push_back(static_cast<int64_t>(size.most()));
  }
  return shape;
}

Term masked(Term x, const std::vector<int>& axes, Term fill) {
  Term result = x;
  for (const int axis : axes) {
    if (!is_fixed(sizes_of(x)[axis])) result = either(inside(x, axis), result, fill);
  }
  return result.with_extents(x.extents());
}

Term masked(Term x, Term fill) { return masked(x, axes_between(0, x.rank()), fill); }

Term packed(Term x) {
  const Sizes sizes = sizes_of(x);
  if (is_packed(sizes) || x.count() == 0) return x.flat();
  Term rest = positions(x.graph(), x.count()), offset = rest.like(0);
  for (int axis = x.rank(); axis-- > 0;) {
    if (x.size(axis) == 1) continue;
    const Term size = clamped(sizes[axis], 1, x.size(axis)).term(x.graph());
    offset =
        offset + combine(ScalarOp::mod, rest, size) * static_cast<double>(count_between(x.shape(), axis + 1, x.rank()));
    rest = rest / size;
  }
  return x.flat().gather(0, offset);
}

Term from_start(Term indices, const Size& size, int64_t otherwise) {
  const Term given = indices.cast(DataType::int64), end = size.term(indices.graph()), zero = given.like(0);
  const Term index = either(less_than(given, zero), given + end, given);
  const Term in_range = combine(ScalarOp::bit_and, combine(ScalarOp::less_equal, zero, index), less_than(index, end));
  return either(in_range, index, zero.like(static_cast<double>(otherwise)));
}

Term Bounds::sized(Term x, Sizes sizes) {
  const Shape bound = bound_of(sizes);
  if (x.rank() != std::ssize(bound)) fail("expected {} axes, got {}", bound.size(), to_string(x.tensor_type()));
  for (int axis = 0; axis < x.rank(); ++axis) x = resized(x, axis, bound[axis]);
  if (std::ranges::all_of(sizes, is_fixed)) return x.with_extents(nullptr);
  return x.with_extents(&extents_.emplace_back(Extents{std::move(sizes)}));
}

Term Bounds::unpacked(Term vector, const Sizes& sizes) {
  const Shape bound = bound_of(sizes);
  if (is_packed(sizes) || vector.count() == 0) {
    return sized(resized(vector, 0, element_count(bound)).reshape(bound), sizes);
  }
  Term offset = constant(graph_, Tensor(DataType::int64, {}));
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Term places = positions(graph_, bound[axis]).along_axis(static_cast<int>(axis), std::ssize(bound));
    offset = offset + places * product(sizes, axis + 1).term(graph_);
  }
  offset = minimum(maximum(offset, offset.like(0)), offset.like(static_cast<double>(vector.count() - 1)));
  return sized(vector.gather(0, offset), sizes);
}

Term Bounds::conformed(Term x, const Sizes& sizes) {
  const Sizes own = sizes_of(x);
  for (size_t axis = 0; axis < std::min(own.size(), sizes.size()); ++axis) {
    require(is_equal(own[axis], sizes[axis]), "the sizes of its inputs differ");
  }
  return sized(x, sizes);
}

Sizes Bounds::broadcast(Sizes a, Sizes b) {
  if (a.size() < b.size()) std::swap(a, b);
  b.insert(b.begin(), a.size() - b.size(), 1);
  for (size_t axis = 0; axis < a.size(); ++axis) {
    const Size first = a[axis], second = b[axis];
    if (first == second || second == 1) continue;
    const Size stretches = is_equal(first, 1);
    require(larger(is_equal(first, second), larger(stretches, is_equal(second, 1))), "its inputs do not broadcast");
    a[axis] = is_fixed(second) ? second : chosen(stretches, second, first);
  }
  return a;
}

Term Bounds::stretched(Term x, const Sizes& sizes) {
  const Sizes own = sizes_of(x);
  const Shape bound = bound_of(sizes);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const size_t place = sizes.size() - own.size() + axis;
    if (own[axis] == sizes[place] || x.size(axis) == 1) continue;
    x = resized(x, axis, bound[place]);
    const Term keeps = (1 - is_equal(own[axis], 1)).term(graph_);
    x = x.gather(axis, positions(graph_, bound[place]) * keeps);
  }
  return x.with_extents(nullptr);
}

void Bounds::require(const Size& condition, std::string_view fault) {
  const Size holds = larger(condition, 1 - taken_);
  if (holds == 0) fail("{}", fault);
  if (holds == 1) return;
  const Term zero = holds.term(graph_).cast(DataType::boolean).apply(Assertion{std::string(fault)});
  assertions_ = assertions_ ? assertions_ + zero : zero;
}

Term Bounds::non_zero(Term flags) {
  // PyTorch repeats the NonZero for each tensor that one mask selects from, and their sizes must be seen to be equal.
  Term& places = non_zeros_[flags.id()];
  if (places) return places;
  bound_of({flags.count()});
  const Terms found = flags.apply_multi(NonZero{});
  const Size count =
      Size::atom(std::to_string(found[1].id()), found[1].reshape({}), 0, static_cast<double>(flags.count()));
  return places = sized(found[0], {count});
}

bool Bounds::picks_within(ValueId indices, const Size& size, int depth) const {
  if (const auto limit = index_limits_.find(indices); limit != index_limits_.end() && limit->second.is_at_most(size)) {
    return true;
  }
  const Node* node = graph_.producer(indices);
  if (node == nullptr || depth == 0) return false;
  const Op& op = node->op;
  if (op.as<Concat>() != nullptr) {
    // Beside real indices, which show that the axis is not empty, zeros are in range too.
    const auto is_zero = [&](ValueId part) {
      return graph_.constant(part) && Term(graph_, part).cast(DataType::boolean).is_all(false);
    };
    std::vector<ValueId> parts = node->inputs;
    std::erase_if(parts, is_zero);
    return parts.size() == 1 && picks_within(parts[0], size, depth - 1);
  }
  const auto* elementwise = op.as<Elementwise>();
  const bool widens = elementwise != nullptr && elementwise->function == ScalarFunction{.to = DataType::int64};
  const bool selects = op.as<Reshape>() || op.as<Transpose>() || op.as<Slice>() || op.as<Expand>() || op.as<Gather>();
  return (widens || selects) && picks_within(node->inputs[0], size, depth - 1);
}

Term Bounds::where_real(Term indices, Term value, Term other) const {
  const Term result = masked(value.with_extents(indices.extents()), other);
  return speculates() ? either(taken_.term(graph_).cast(DataType::boolean), result, other) : result;
}

Term Bounds::safe_indices(Term indices, const Size& size) {
  constexpr int most_moves = 32;
  const int64_t bound = bound_of({size})[0];
  if (bound == 0 && indices.count() > 0) fail("an axis that it indexes is empty");
  if (picks_within(indices.id(), size, most_moves)) return indices;
  const Term checked = is_fixed(size) ? indices : from_start(indices, size, bound);
  if (indices.constant() && indices.extents() == nullptr && is_fixed(size)) return indices;
  return where_real(indices, checked, checked.like(0)).with_extents(indices.extents());
}

int64_t Bounds::nms_rows(int64_t most) const {
  return nms_results_.size() < nms_limits_.size() ? std::min(most, nms_limits_[nms_results_.size()]) : most;
}

}  // namespace kiln::importing::bounded
