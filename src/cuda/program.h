#pragma once

#include <memory>
#include <vector>

#include "cuda/launch.h"
#include "plan/backend.h"

namespace kiln::cuda {

struct ScheduledLaunch {
  Launch launch;
  int32_t layer = 0;
  std::vector<int32_t> follows;  ///< earlier launches
  bool starts_early = true;      ///< whether it may take its room on the GPU while those still run
};

/// A step that no tactic takes. The host runs it, or has its plugin queue it, after all launches before `position` and
/// before all the others.
struct HostStep {
  size_t position = 0;
  int32_t layer = 0;
  Step step;
};

/// One inference. Without host steps it is plain data, and can be stored.
struct Program {
  std::vector<TensorType> inputs, outputs;
  std::vector<LayerInfo> layers;
  std::vector<std::vector<std::string>> nodes;  ///< by layer: the ONNX nodes that it stands for
  MemoryInfo memory;
  std::vector<Digest> constants;  ///< what constant addresses index
  std::vector<ScheduledLaunch> launches;
  /// Whether launches follow only what they must. If not, each follows the one before.
  bool side_by_side = true;

  std::vector<HostStep> host_steps;
  /// For the host steps: the plan's buffers, and where each is.
  Plan host_plan;
  std::vector<Address> places;
};

}  // namespace kiln::cuda
