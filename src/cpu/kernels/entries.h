#pragma once

#include "cpu/simd/vec.h"

// The members of Kernels, which says what they do.
namespace kiln::cpu::KILN_ISA {

void multiply_floats(const Product& product);
void multiply_depthwise(const Product& product);
void multiply_dots(const Product& product);
Slide find_slide(int64_t width, int64_t stride);
Finish find_finish(const PostOps& post_ops);
VectorFunction find_vector_function(ScalarOp op);
void copy_matrix(const Matrix& from, const Matrix& to, Extent extent);
void work_on_lines(const Lines& lines);
void advance_softmax(const SoftmaxBlock& block);
void blend_pixel(const Blend& blend);
WinogradKernels find_winograd(int form);

}  // namespace kiln::cpu::KILN_ISA
