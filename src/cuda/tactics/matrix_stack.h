#pragma once

#include "cuda/codegen/kernel_builder.h"

// The host's side of kernels/matrix_stack.cuh: matrices behind up to three leading axes, which may broadcast.
namespace kiln::cuda {

constexpr int stack_rank = 5;

/// `view` with that rank. An axis along which it stands still gets the size 1.
View as_stack(View view);

/// Adds the leading sizes of a result of that shape.
void add_stack_shape(Shape result, KernelBuilder& kernel);

/// Whether TMA can copy the rows of a stack of halves.
bool suits_tma(const Plan& plan, const View& stack);

/// Adds `copy_NAME(args, to, done, matrix, row, column)`, which copies `rows` rows of `row_bytes` by TMA.
void add_stack_copy(std::string_view name, const View& stack, int rows, int row_bytes, KernelBuilder& kernel);

}  // namespace kiln::cuda
