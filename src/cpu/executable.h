#pragma once

#include <string>
#include <vector>

#include "cpu/conv/weights.h"
#include "cpu/schedule.h"
#include "plan/arena.h"
#include "plan/backend.h"

namespace kiln::cpu {

/// All that an executable is made from.
struct Blueprint {
  Plan plan;
  std::vector<Choice> choices;  ///< by step; only those of convolutions count
};

/// A layer for any step but a convolution: a kernel's, or else one that calls the reference evaluator and keeps
/// references to `plan` and `step`.
LayerPtr make_layer(const Plan& plan, const Step& step, const Machine& machine);

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(Blueprint blueprint, const Machine& machine, WeightStore& store);

  const std::vector<TensorType>& input_types() const override { return input_types_; }
  const std::vector<TensorType>& output_types() const override { return output_types_; }
  const std::vector<LayerInfo>& layers() const override { return infos_; }
  MemoryInfo memory() const override { return {weight_bytes_, arena_.bytes, arena_.peak_live}; }

  const Blueprint& blueprint() const { return blueprint_; }
  const Arena& arena() const { return arena_; }
  int64_t scratch_bytes() const { return scratch_bytes_; }

  void run(const Workspace& workspace, Scheduler& scheduler) const;
  void run_layer(size_t index, const Workspace& workspace) const;

 private:
  /// Throws the layer's error on, with its node's name.
  [[noreturn]] void fail_in(const LayerFault& fault) const;

  Blueprint blueprint_;
  Arena arena_;
  std::vector<TensorType> input_types_, output_types_;
  std::vector<LayerPtr> layers_;
  std::vector<LayerInfo> infos_;
  std::vector<int> first_steps_;  ///< by layer
  std::vector<Job> jobs_;         ///< none where the layers run one after another
  int64_t weight_bytes_ = 0, scratch_bytes_ = 0;
};

}  // namespace kiln::cpu
