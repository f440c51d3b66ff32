#pragma once

#include <span>

#include "cuda/shared_state.h"
#include "cuda/task.h"

namespace kiln::cuda {

/// Times implementations on random data.
class KernelTimer {
 public:
  /// The shared's device must be current for as long as this lives.
  explicit KernelTimer(SharedState& shared) : shared_(shared), stream_(*shared.device) {}

  /// Throws Error where it cannot be launched.
  double milliseconds(const Implementation& implementation, const Plan& plan, const Kernels& kernels);

 private:
  void reserve(int64_t bytes);

  SharedState& shared_;
  Stream stream_;
  DeviceMemory memory_;
};

/// Equal for implementations that take equally long.
Digest timing_key(const Implementation& implementation);

}  // namespace kiln::cuda
