#pragma once

#include "cuda/tactics/tactic.h"
#include "ops/support.h"
#include "plan/layer_info.h"
#include "plan/views.h"

namespace kiln::cuda {

/// A MatMul as `output[row, column] = sum of a[row, depth] * b[column, depth]`, behind the batch axes.
struct Product {
  explicit Product(const OpStep& matmul)
      : step(matmul), a(step.inputs[0]), b(step.inputs[1]), outer(a.rank() - 2), inner(a.rank() - 1) {
    std::swap(b.shape[outer], b.shape[inner]);
    std::swap(b.strides[outer], b.strides[inner]);
    if (!step.stores.empty()) {
      const Shape shape = operator_shape(step);
      output = dense_view(-1, with_size(shape, inner, 1));
      output.shape = shape;
    } else {
      output = step.outputs[0];
    }
  }

  int64_t rows() const { return output.shape[outer]; }
  int64_t columns() const { return output.shape[inner]; }
  int64_t depth() const { return a.shape[inner]; }
  int64_t matrices() const { return output.count() / (rows() * columns()); }
  int64_t blocks(int tile_m, int tile_n) const {
    return matrices() * ceil_div(rows(), tile_m) * ceil_div(columns(), tile_n);
  }
  /// The axis along which the operand lies together in memory.
  int line_axis(const View& view) const { return view.strides[inner] == 1 ? inner : outer; }

  const OpStep& step;
  View a, b;
  View output;  ///< with stores, its offset counts the rows
  int outer, inner;
};

void offer_wgmma_matmul(const Product& product, const StepContext& context, Candidates& candidates);

}  // namespace kiln::cuda
