#pragma once

#include <memory>
#include <optional>
#include <span>

#include "cuda/assemble.h"
#include "cuda/runtime/launch_graph.h"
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

  /// A whole inference, with its real weights.
  struct Inference {
    Program program;
    std::vector<std::shared_ptr<const void>> constants;
    std::optional<LaunchGraph> graph;
  };
  /// Makes room for inferences that need up to twice the arena of this one.
  void reserve_for(const Program& program);
  /// Null where it does not fit.
  std::unique_ptr<Inference> prepare(Assembly assembly, bool side_by_side);
  double milliseconds(const Inference& inference, int runs) const;

 private:
  void reserve(int64_t bytes);

  SharedState& shared_;
  Stream stream_;
  DeviceMemory memory_;
};

/// Equal for implementations that take equally long.
Digest timing_key(const Implementation& implementation);

}  // namespace kiln::cuda
