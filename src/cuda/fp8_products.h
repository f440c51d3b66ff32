#pragma once

#include "cuda/gpu.h"
#include "plan/plan.h"

namespace kiln::cuda {

/// Stores in E4M3 the buffers that hold only such numbers and that only convolutions with such weights read, where
/// FP8 tensor cores are expected to be faster. Those steps get that operand, weights that are E4M3's numbers as
/// float32, and a scale for each filter. For a `dynamic` engine the choice does not depend on the input's size.
Plan with_fp8_products(Plan plan, const Gpu& gpu, bool dynamic);

}  // namespace kiln::cuda
