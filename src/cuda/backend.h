#pragma once

#include <memory>
#include <string>

#include "plan/backend.h"

namespace kiln {

struct CudaOptions {
  int ordinal = 0;
  /// 87 for sm_87; 0 for the GPU at `ordinal`. For a GPU that is not there, plans can be made and saved but not run.
  int target_sm = 0;
  /// The major CUDA version to compile with; 0 for the newest that the driver can load.
  int cuda_major = 0;
};

/// What is missing for GPU `ordinal` to run engines, or nothing where it can.
std::string cuda_unavailable_reason(int ordinal = 0);
/// Likewise, but only for a driver that is installed and fails.
std::string cuda_driver_fault();
/// Likewise for building engines, which needs NVRTC.
std::string cuda_compiler_unavailable_reason(int cuda_major = 0);
/// What to install or update for that.
std::string cuda_compiler_remedy(int cuda_major);

/// Tells apart the GPUs for which plans are tuned differently. Empty for a target that is not there.
std::string cuda_identity(const CudaOptions& options);
/// What the environment changes about plans.
std::string cuda_planning_settings();

/// What every CUDA backend asks of a plan.
PlanTraits cuda_plan_traits(bool half);

/// Throws Error, saying what is missing, where there is neither a GPU nor a target.
std::unique_ptr<Backend> make_cuda_backend(const BackendOptions& options, const CudaOptions& cuda = {});

}  // namespace kiln
