#pragma once

#include <vector>

#include "cpu/layer.h"
#include "plan/plan.h"

namespace kiln::cpu {

/// A view as a stack of matrices.
struct MatrixStack {
  static constexpr int no_axis = -1;

  BufferId buffer = -1;
  DataType type = DataType::float32;
  int64_t element_bytes = 0;
  int64_t offset = 0;
  Shape outer_sizes, outer_strides;  ///< of the other axes, but for those of size 1
  Extent extent;
  int64_t row_stride = 0, column_stride = 0;

  MatrixStack() = default;
  MatrixStack(const Plan& plan, const View& view, int row_axis, int column_axis);

  int64_t depth() const { return element_count(outer_sizes); }

  /// The part of matrix `outer` that starts at a row and a column.
  Matrix at(Bases bases, int64_t outer, int64_t row = 0, int64_t column = 0) const {
    int64_t position = offset + row * row_stride + column * column_stride;
    for (size_t axis = outer_sizes.size(); outer > 0; outer /= outer_sizes[axis]) {
      --axis;
      position += outer % outer_sizes[axis] * outer_strides[axis];
    }
    return {static_cast<char*>(bases[buffer]) + position * element_bytes, type, row_stride, column_stride};
  }
};

/// The last two axes of `view` as matrices, where it broadcasts to `leading` axes before them.
MatrixStack broadcast_matrices(const Plan& plan, View view, const Shape& leading);

/// Whether Kernels::copy takes the type.
constexpr bool fits_floats(DataType type) {
  return type == DataType::float32 || type == DataType::float16 || type == DataType::bfloat16 ||
         type == DataType::int8 || type == DataType::uint8 || type == DataType::boolean;
}

/// Whether it is one of the types in which the CPU keeps a network's features.
constexpr bool holds_features(DataType type) { return type == DataType::float32 || type == DataType::bfloat16; }

/// Floats in working memory.
inline Matrix float_matrix(float* data, int64_t pitch) { return {data, DataType::float32, pitch, 1}; }

/// The axes `kept` of `view`, in that order, at position 0 of the others.
View with_axes(const View& view, const std::vector<int>& kept);

/// Joins the neighbours, among the first `rank` axes, that are contiguous in every view. The elements keep their order.
void join_leading_axes(std::vector<View>& views, int rank);

}  // namespace kiln::cpu
