#include "cpu/matrix_stack.h"

namespace kiln::cpu {

MatrixStack::MatrixStack(const Plan& plan, const View& view, int row_axis, int column_axis)
    : buffer(view.buffer),
      type(plan.type(view)),
      element_bytes(static_cast<int64_t>(size_of(type))),
      offset(view.offset),
      extent{1, 1},
      column_stride(1) {
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] == 1) continue;
    if (axis == row_axis) {
      extent.rows = view.shape[axis];
      row_stride = view.strides[axis];
    } else if (axis == column_axis) {
      extent.columns = view.shape[axis];
      column_stride = view.strides[axis];
    } else {
      outer_sizes.push_back(view.shape[axis]);
      outer_strides.push_back(view.strides[axis]);
    }
  }
}

MatrixStack broadcast_matrices(const Plan& plan, View view, const Shape& leading) {
  const int rows = view.rank() - 2;
  for (int axis = 0; axis < rows; ++axis) {
    if (std::exchange(view.shape[axis], leading[axis]) == 1) view.strides[axis] = 0;
  }
  return {plan, view, rows, rows + 1};
}

View with_axes(const View& view, const std::vector<int>& kept) {
  View result{view.buffer, view.offset};
  for (const int axis : kept) {
    result.shape.push_back(view.shape[axis]);
    result.strides.push_back(view.strides[axis]);
  }
  return result;
}

void join_leading_axes(std::vector<View>& views, int rank) {
  for (int inner = rank - 1; inner > 0; --inner) {
    const int outer = inner - 1;
    const auto is_contiguous = [&](const View& view) {
      return view.shape[outer] == 1 || view.shape[inner] == 1 ||
             view.strides[outer] == view.strides[inner] * view.shape[inner];
    };
    if (!std::all_of(views.begin(), views.end(), is_contiguous)) continue;
    for (View& view : views) {
      if (view.shape[inner] != 1) view.strides[outer] = view.strides[inner];
      view.shape[outer] *= view.shape[inner];
      view.shape.erase(view.shape.begin() + inner);
      view.strides.erase(view.strides.begin() + inner);
    }
  }
}

}  // namespace kiln::cpu
