#pragma once

#include <span>

#include "cuda/shared_state.h"
#include "cuda/task.h"

namespace kiln::cuda {

/// Times drafts on random data.
class KernelTimer {
 public:
  /// The shared's device must be current for as long as this lives.
  explicit KernelTimer(SharedState& shared) : shared_(shared), stream_(*shared.device) {}

  /// Throws Error where it cannot be launched.
  double milliseconds(const Implementation& draft, const Plan& plan, const Kernels& kernels);

 private:
  void reserve(int64_t bytes);

  SharedState& shared_;
  Stream stream_;
  DeviceMemory memory_;
};

/// Equal for drafts that take equally long.
Digest timing_key(const Implementation& draft);

}  // namespace kiln::cuda
