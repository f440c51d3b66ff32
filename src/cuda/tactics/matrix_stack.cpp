#include "cuda/tactics/matrix_stack.h"

#include <algorithm>

#include "cuda/codegen/walk.h"

namespace kiln::cuda {

View as_stack(View view) {
  view.strides.insert(view.strides.begin(), stack_rank - view.rank(), 0);
  view.shape.insert(view.shape.begin(), stack_rank - view.rank(), 1);
  for (int axis = 0; axis < stack_rank - 2; ++axis) {
    if (view.strides[axis] == 0) view.shape[axis] = 1;
  }
  return view;
}

void add_stack_shape(Shape result, KernelBuilder& kernel) {
  result.insert(result.begin(), stack_rank - result.size(), 1);
  kernel.divisor("stack_middle", result[1]);
  kernel.divisor("stack_inner", result[2]);
  kernel.code("#include \"matrix_stack.cuh\"\n");
}

bool suits_tma(const Plan& plan, const View& stack) {
  for (int axis = 0; axis < stack_rank; ++axis) {
    if (stack.shape[axis] > 1 && stack.strides[axis] <= 0) return false;
  }
  return plan.type(stack) == DataType::float16 && stack.strides.back() == 1 && is_aligned(stack, 8, stack_rank - 1);
}

void add_stack_copy(std::string_view name, const View& stack, int rows, int row_bytes, KernelBuilder& kernel) {
  TensorMap map{.swizzle_bytes = row_bytes,
                .sizes = {stack.shape.back()},
                .box = {row_bytes / 2, rows, 1, 1, 1},
                .steps = Shape(stack_rank, 1)};
  std::string place;
  int64_t extent = round_up(stack.shape.back() * 2, 16);
  for (int axis = stack_rank - 2; axis >= 0; --axis) {
    map.sizes.push_back(stack.shape[axis]);
    map.strides.push_back(stack.shape[axis] > 1 ? stack.strides[axis] * 2 : extent);
    extent = std::max(extent, map.strides.back() * stack.shape[axis]);
    if (axis == stack_rank - 2) continue;
    place += fmt::format(", matrix.at[{}] * {}", axis,
                         kernel.size(fmt::format("{}_moves{}", name, axis), stack.shape[axis] > 1 ? 1 : 0));
  }
  kernel.tensor_map(name, stack, map);
  kernel.code(
      fmt::format("#include \"hopper.cuh\"\n"
                  "DEVICE void copy_{0}(const Args& args, uint32_t to, Mbarrier done, const StackIndex& matrix, int "
                  "row, int column) {{\n"
                  "  copy_box(to, args.{0}, done, column, row{1});\n}}\n",
                  name, place));
}

}  // namespace kiln::cuda
