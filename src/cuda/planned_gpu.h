#pragma once

#include <string>

#include "cuda/gpu.h"
#include "cuda/runtime/compiler.h"

namespace kiln::cuda {

/// A GPU as tactics are to see it, and what their kernels are compiled to.
struct PlannedGpu {
  Gpu gpu;
  CodeTarget target;
};

/// Finds a compiler, and applies the environment: KILN_FP16_SUMS, and for a GPU that is present KILN_CUDA_AS, which
/// plans for an older one and hands the driver PTX. Throws Error for a missing compiler or a bad setting.
PlannedGpu planned_gpu(Gpu gpu, bool is_present, int cuda_major);

/// The values of those two variables.
std::string planning_settings();

}  // namespace kiln::cuda
