#pragma once

#include "cuda/choices.h"
#include "cuda/constant_store.h"
#include "cuda/kernel_store.h"

namespace kiln::cuda {

/// What the plans of one engine share.
struct SharedState {
  const Device* device = nullptr;  ///< null when building for a GPU that is not there
  Gpu gpu;                         ///< as tactics see it
  CodeTarget target;               ///< unset until something is compiled or restored
  Kernels kernels;
  ConstantStore constants;
  Choices choices;

  bool overlaps_launches() const { return gpu.has(Feature::dependent_launch); }
};

}  // namespace kiln::cuda
