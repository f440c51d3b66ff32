#pragma once

#include <deque>

#include "ops/import/bounded/size_tensors.h"

namespace kiln::importing {

/// The real sizes of a tensor that is stored at its largest shape. Its elements come first along each axis, and what
/// follows them is padding, which may hold anything.
struct Extents {
  bounded::Sizes sizes;
};

namespace bounded {

Sizes sizes_of(Term x);
/// The shape at which a tensor of those sizes is stored. Throws Error where that would be huge.
Shape bound_of(const Sizes& sizes);
/// With `fill` in the padding along `axes`.
Term masked(Term x, const std::vector<int>& axes, Term fill);
Term masked(Term x, Term fill);
/// A vector that starts with the tensor's elements, in row-major order.
Term packed(Term x);

/// What the rules for data-dependent shapes share during one import.
class Bounds {
 public:
  /// `nms_limits` is what useful_nms_rows() found in an earlier import of the model.
  Bounds(Graph& graph, Shape nms_limits) : graph_(graph), tensors_(graph), nms_limits_(std::move(nms_limits)) {}

  SizeTensors& tensors() { return tensors_; }

  /// `x` with those extents, cut or padded to their bound.
  Term sized(Term x, Sizes sizes);
  /// The inverse of packed().
  Term unpacked(Term vector, const Sizes& sizes);
  /// sized(), for a tensor that must have those sizes already.
  Term conformed(Term x, const Sizes& sizes);
  Sizes broadcast(Sizes a, Sizes b);
  /// Ready to broadcast to the bound of `sizes`, which broadcast() gave.
  Term stretched(Term x, const Sizes& sizes);

  /// Makes the inference fail unless `condition` is 1. Throws Error where it never is.
  void require(const Size& condition, std::string_view fault);
  /// A scalar that is always 0, and needs every assertion. False as a condition where there is none.
  Term assertions() const { return assertions_; }

  /// The int32 positions of a vector's true elements.
  Term non_zero(Term flags);
  /// Records that the elements of `indices` lie from 0 up to `size`, and their padding within its bound.
  void note_indices(Term indices, const Size& size) { index_limits_.emplace(indices.id(), size); }
  /// `indices` into an axis of `size`, such that only real elements that are out of its range fail.
  Term safe_indices(Term indices, const Size& size);
  /// `value` where `indices` is real and its branch is taken, and `other` elsewhere.
  Term where_real(Term indices, Term value, Term other) const;

  /// Both branches of an If are computed. This is 1 where the one at hand is taken.
  Size& taken() { return taken_; }
  bool speculates() const { return !taken_.known(); }

  /// How many of its `most` rows the next NMS must find.
  int64_t nms_rows(int64_t most) const;
  void note_nms(Term rows) { nms_results_.push_back(rows.id()); }
  const std::vector<ValueId>& nms_results() const { return nms_results_; }

  /// The work on padded tensors, and in branches that may not be taken.
  int64_t padded_flops = 0, padded_bytes = 0;

 private:
  bool picks_within(ValueId indices, const Size& size, int depth) const;

  Graph& graph_;
  SizeTensors tensors_;
  std::deque<Extents> extents_;
  Term assertions_;
  Size taken_ = 1;
  std::unordered_map<ValueId, Term> non_zeros_;
  std::unordered_map<ValueId, Size> index_limits_;
  Shape nms_limits_;
  std::vector<ValueId> nms_results_;
};

/// Indices counted from the start of an axis of `size`, and `otherwise` for those out of its range.
Term from_start(Term indices, const Size& size, int64_t otherwise);

}  // namespace bounded
}  // namespace kiln::importing
