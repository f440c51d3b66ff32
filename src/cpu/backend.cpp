#include "cpu/backend.h"

#include <algorithm>
#include <atomic>

#include "cpu/runner.h"
#include "cpu/saved.h"

namespace kiln::cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const BackendOptions& options)
      : machine_{chosen_isa(), options.threads > 0 ? options.threads : default_thread_count()} {
    if (!options.bfloat16) machine_.isa.bfloat16 = nullptr;
    if (!options.half) machine_.isa.halves = nullptr;
  }

  std::string device() const override { return "cpu"; }

  PlanTraits traits() const override {
    constexpr int64_t most_merged_channels = 1024;
    PlanTraits traits{.merge_siblings_below = most_merged_channels, .splits_upsampling = true};
    traits.half = machine_.isa.bfloat16 != nullptr;
    traits.half_type = DataType::bfloat16;
    traits.half_operands = machine_.isa.halves != nullptr;
    return traits;
  }

  Precision faster_precision() const override {
    return machine_.isa.tiles != nullptr && machine_.isa.bfloat16 == nullptr ? Precision::bf16 : Precision::automatic;
  }

  ExecutablePtr compile(const Plan& plan, const CompileOptions& options) override {
    Blueprint blueprint{plan, std::vector<Choice>(plan.steps.size())};
    const std::vector<LayerPtr> holding_weights = tuner_.choose(blueprint, options);
    return std::make_shared<CpuExecutable>(std::move(blueprint), machine_, weights_);
  }

  std::unique_ptr<Runner> make_runner() override { return cpu::make_runner(machine_.threads); }

  std::string save(std::span<const ExecutablePtr> executables) const override {
    Saved saved{tuner_.timed()};

    for (const ExecutablePtr& executable : executables) {
      saved.blueprints.push_back(static_cast<const CpuExecutable&>(*executable).blueprint());
    }
    return encode(std::move(saved), machine_.isa);
  }

  std::vector<ExecutablePtr> restore(const Blob& bytes) override {
    Saved saved = decode(bytes, machine_.isa);
    tuner_.restore(std::move(saved.timed));

    std::vector<ExecutablePtr> executables;
    executables.reserve(saved.blueprints.size());
    for (Blueprint& blueprint : saved.blueprints) {
      const auto is_paired = [](const Choice& choice) { return choice.products == Products::paired; };
      if (std::ranges::any_of(blueprint.choices, is_paired)) restored_pairs_ = true;
      executables.push_back(std::make_shared<CpuExecutable>(std::move(blueprint), machine_, weights_));
    }
    return executables;
  }

  std::string drawback() const override {
    return restored_pairs_ && !has_separate_adders() ? "the CPU plan was tuned for another kind of processor" : "";
  }

 private:
  Machine machine_;
  std::atomic<bool> restored_pairs_ = false;
  WeightStore weights_;
  Tuner tuner_{machine_, weights_};
};

}  // namespace
}  // namespace kiln::cpu

std::unique_ptr<kiln::Backend> kiln::make_cpu_backend(const BackendOptions& options) {
  return std::make_unique<cpu::CpuBackend>(options);
}
