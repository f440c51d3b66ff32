#pragma once

#include "ops/import/term.h"

namespace kiln::importing {

/// The two halves of each box, whose last axis has four numbers.
struct Halves {
  Term first, second;

  explicit Halves(Term boxes)
      : first(boxes.slice(boxes.rank() - 1, {0, 2})), second(boxes.slice(boxes.rank() - 1, {2, 2})) {
    if (boxes.shape().back() != 4) fail("expected boxes of four numbers, got the shape {}", to_string(boxes.shape()));
  }
};

inline Term corners_from(Term centres, Term sizes) {
  const Term reach = sizes * 0.5;
  return concat({centres - reach, centres + reach}, centres.rank() - 1);
}

inline Term ordered_corners(Term boxes) {
  const auto [first, second] = Halves(boxes);
  return concat({minimum(first, second), maximum(first, second)}, boxes.rank() - 1);
}

}  // namespace kiln::importing
