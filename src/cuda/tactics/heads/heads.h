#pragma once

#include "cuda/tactics/tactic.h"

namespace kiln::cuda {

/// A builder whose sizes and thresholds are arguments even in an engine of fixed shapes. The kernels that an engine
/// stores then serve a Detector with any options, without a compiler.
inline KernelBuilder builder_for_any_size(StepContext context) {
  context.dynamic = true;
  return KernelBuilder(context);
}

/// A grid's second and third axes end here.
constexpr int64_t most_pictures = 65535;

}  // namespace kiln::cuda
