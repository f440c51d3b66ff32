#pragma once

#include <cstdint>
#include <string>
#include <string_view>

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
  wmma,              ///< on halves
  int8_wmma,
  half2,  ///< fma.f16x2, at no less than the rate of fma.f32
  dp4a,
};

/// Whether convolutions may sum short runs of products in FP16. The values are stored in engine files.
enum class Fp16Sums : uint8_t { automatic = 0, on = 1, off = 2 };

/// What tactics need to know of the GPU that they plan for.
struct Gpu {
  std::string name;
  int sm = 0;  ///< 87 for sm_87
  int multiprocessors = 0;
  int shared_per_block = 0;  ///< bytes, at most
  int shared_per_multiprocessor = 0;
  int nvrtc_version = 13000;  ///< of the compiler for its kernels, as 12040 for 12.4
  Fp16Sums fp16_sums = Fp16Sums::automatic;
  CostModel costs = cost_model_for(*this);

  /// Whether the GPU has it, and the compiler knows it.
  bool has(Feature feature) const;
  bool has_tensor_cores() const;
};

/// A common GPU of that architecture. Throws Error for an architecture that does not exist.
Gpu typical_gpu(int sm);

/// `actual` with only the features, shared memory and rates of an older `kind` of GPU: "80" for sm_80, or "gtx16".
/// Throws Error for any other text, and for a kind that is newer.
Gpu as_older_gpu(const Gpu& actual, std::string_view kind);

}  // namespace kiln::cuda
