#pragma once

#include <cstdint>
#include <string>

#include "cuda/cost_model.h"

namespace kiln::cuda {

/// What only some GPUs have, under the names of NVIDIA's PTX manual.
enum class Feature : uint8_t {
  opt_in_shared_memory,  ///< more than 48 KB for a block
  mma,                   ///< mma.sync on halves and bytes, with ldmatrix
  cp_async,
  wgmma,             ///< with TMA and clusters
  st_async,          ///< stores to another block's shared memory that complete on its mbarrier
  dependent_launch,  ///< programmatic dependent launch
};

/// What tactics need to know of the GPU that they plan for.
struct Gpu {
  std::string name;
  int sm = 0;  ///< 87 for sm_87
  int multiprocessors = 0;
  int shared_per_block = 0;  ///< bytes, at most
  int shared_per_multiprocessor = 0;
  int nvrtc_version = 13000;  ///< of the compiler for its kernels, as 12040 for 12.4
  CostModel costs = cost_model_for(sm);

  /// Whether the GPU has it, and the compiler knows it.
  bool has(Feature feature) const;
};

/// A common GPU of that architecture. Throws Error for an architecture that does not exist.
Gpu typical_gpu(int sm);

}  // namespace kiln::cuda
