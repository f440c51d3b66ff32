#include "cpu/runner.h"

#include "cpu/executable.h"
#include "cpu/float_mode.h"

namespace kiln::cpu {
namespace {

/// The addresses of one call's inputs, and fresh outputs.
struct Call {
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  std::vector<Tensor> results;

  Call(const Executable& executable, Tensors given) {
    for (const Tensor& input : given) inputs.push_back(input.data());
    for (const TensorType& type : executable.output_types())
      outputs.push_back(results.emplace_back(type.type, type.shape).data());
  }
};

class CpuRunner final : public Runner {
 public:
  explicit CpuRunner(int threads) : resources_(threads) {}

  void enqueue(const ExecutablePtr& executable, std::span<const void* const> inputs, std::span<void* const> outputs,
               void* /*stream*/) override {
    const auto& own = static_cast<const CpuExecutable&>(*executable);
    const Workspace workspace = workspace_for(own, inputs, outputs);
    const KernelFloatMode mode;
    own.run(workspace, scheduler_);
  }

  std::vector<Tensor> run(const ExecutablePtr& executable, Tensors inputs) override {
    Call call(*executable, inputs);
    enqueue(executable, call.inputs, call.outputs, nullptr);
    return std::move(call.results);
  }

  std::vector<double> time(const ExecutablePtr& executable, Tensors inputs, int runs) override {
    const Call call(*executable, inputs);
    std::vector<double> times(runs);
    for (double& time : times) time = milliseconds_of([&] { enqueue(executable, call.inputs, call.outputs, nullptr); });
    return times;
  }

  std::vector<double> profile(const ExecutablePtr& executable, Tensors inputs, int runs) override {
    const Call call(*executable, inputs);
    std::vector<double> medians(executable->layers().size());
    std::vector<double> times(medians.size() * runs);
    const auto& own = static_cast<const CpuExecutable&>(*executable);
    const Workspace workspace = workspace_for(own, call.inputs, call.outputs);
    for (int run = 0; run < runs; ++run) {
      const KernelFloatMode mode;
      for (size_t layer = 0; layer < medians.size(); ++layer) {
        times[layer * runs + run] = milliseconds_of([&] { own.run_layer(layer, workspace); });
      }
    }
    for (size_t layer = 0; layer < medians.size() && runs > 0; ++layer) {
      double* first = &times[layer * runs];
      std::nth_element(first, first + runs / 2, first + runs);
      medians[layer] = first[runs / 2];
    }
    return medians;
  }

 private:
  Workspace workspace_for(const CpuExecutable& executable, std::span<const void* const> inputs,
                          std::span<void* const> outputs) {
    return resources_.prepare(executable.blueprint().plan, executable.arena(), inputs, outputs,
                              executable.scratch_bytes());
  }

  Resources resources_;
  Scheduler scheduler_;
};

}  // namespace

Resources::Resources(int threads) : workers_(threads) {
  const KernelFloatMode inherited;
  pool_ = std::make_unique<ThreadPool>(threads);
}

char* Resources::Memory::at_least(int64_t wanted) {
  if (wanted > bytes) {
    *this = {};
    *this = {allocate(wanted), wanted};
  }
  return data.get();
}

Workspace Resources::prepare(const Plan& plan, const Arena& arena, std::span<const void* const> inputs,
                             std::span<void* const> outputs, int64_t scratch_bytes) {
  constexpr int64_t page = 4096;  // a processor prefetches up to the end of a page, and would take another's lines
  const int64_t share = round_up(scratch_bytes, page) + page;
  char* scratch = scratch_.at_least(share * std::ssize(workers_));
  for (Worker& worker : workers_) worker.scratch = std::exchange(scratch, scratch + share);

  char* memory = arena_.at_least(arena.bytes);
  bases_.clear();
  for (const Buffer& buffer : plan.buffers) {
    const void* base = memory + std::max<int64_t>(arena.offsets[bases_.size()], 0);
    if (buffer.kind == Buffer::Kind::input) base = inputs[buffer.port];
    if (buffer.kind == Buffer::Kind::output) base = outputs[buffer.port];
    if (buffer.kind == Buffer::Kind::constant) base = buffer.constant.data();
    bases_.push_back(const_cast<void*>(base));
  }
  return {bases_, *pool_, workers_};
}

std::unique_ptr<Runner> make_runner(int threads) { return std::make_unique<CpuRunner>(threads); }

}  // namespace kiln::cpu
