#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ops/import/term.h"

namespace kiln::importing::bounded {

/// A whole number that may depend on the data: a constant plus multiples of atoms, which the device computes and whose
/// ranges are known. In this form `n + (300 - n)` is seen to be 300. Throws Error where its arithmetic overflows.
class Size {
 public:
  Size(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor)
  /// `scalar` has rank 0, and is int32 or int64. Atoms with one `key` are the same number.
  static Size atom(std::string key, Term scalar, double least, double most);

  /// Nothing where it depends on the data.
  std::optional<int64_t> known() const;
  double least() const;
  double most() const;
  /// Whether it is so for all data.
  bool is_at_most(const Size& other) const;
  bool operator==(const Size& other) const { return text() == other.text(); }

  /// An int64 scalar.
  Term term(Graph& graph) const;
  /// For each of `count` positions, whether it lies below this size.
  Term covers(Graph& graph, int64_t count) const;

  friend Size operator+(Size a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  /// Rounds toward zero.
  friend Size operator/(const Size& a, const Size& b);
  friend Size smaller(const Size& a, const Size& b);
  friend Size larger(const Size& a, const Size& b);
  // Conditions are 0 or 1.
  friend Size is_below(const Size& a, const Size& b);
  friend Size is_equal(const Size& a, const Size& b);
  friend Size chosen(const Size& condition, const Size& if_true, const Size& if_false);

 private:
  struct Multiple {
    int64_t factor = 1;
    Term atom;
    double least = 0, most = 0;
    std::vector<std::string> ceilings;  ///< the text() of sizes that the atom never exceeds
  };

  static Size combined(ScalarOp op, const Size& a, const Size& b, double least, double most);
  Size scaled(int64_t factor) const;
  std::string text() const;
  /// Only for a size that has an atom.
  Graph& graph() const { return multiples_.begin()->second.atom.graph(); }
  /// Null unless it is just an atom.
  const Multiple* sole_atom() const;

  int64_t constant_ = 0;
  std::map<std::string, Multiple> multiples_;
};

inline bool is_fixed(const Size& size) { return size.known().has_value(); }
inline Size operator-(const Size& a, const Size& b) { return a + b * Size(-1); }
inline Size clamped(const Size& x, const Size& low, const Size& high) { return smaller(larger(x, low), high); }

using Sizes = std::vector<Size>;

inline Sizes as_sizes(const Shape& shape) { return {shape.begin(), shape.end()}; }
/// Of the sizes from `first` up to `last`.
Size product(const Sizes& sizes, size_t first = 0, size_t last = SIZE_MAX);

}  // namespace kiln::importing::bounded
