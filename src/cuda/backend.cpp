#include "cuda/backend.h"

#include <mutex>
#include <optional>

#include "base/log.h"
#include "base/median.h"
#include "cuda/assemble.h"
#include "cuda/executable.h"
#include "cuda/fp8_products.h"
#include "cuda/fusion.h"
#include "cuda/planned_gpu.h"
#include "cuda/runner.h"
#include "cuda/stored.h"
#include "plan/arena.h"

namespace kiln::cuda {
namespace {

/// Whether code for `target`, planned for `planned`, runs on `actual`.
bool runs_on(const CodeTarget& target, const Gpu& planned, const Gpu& actual) {
  const auto is_tegra = [](int sm) { return sm == 72 || sm == 87; };
  const bool is_later_minor =
      target.sm / 10 == actual.sm / 10 && target.sm < actual.sm && !is_tegra(target.sm) && !is_tegra(actual.sm);
  return (target.ptx ? target.sm <= actual.sm : target.sm == actual.sm || is_later_minor) &&
         planned.shared_per_block <= actual.shared_per_block;
}

const Device* device_for(const CudaOptions& options) {
  if (options.target_sm == 0) return &Device::open(options.ordinal);
  if (!missing_for_device(options.ordinal).empty()) return nullptr;
  const Device& device = Device::open(options.ordinal);
  const bool loads_code = options.cuda_major <= driver_version() / 1000;
  return device.gpu.sm == options.target_sm && loads_code ? &device : nullptr;
}

/// Refuses a plan that cannot fit before any time is spent on it.
void require_memory(const Plan& plan) {
  int64_t per_context = lay_out_arena(plan).bytes, weights = 0;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.kind != Buffer::Kind::scratch) (buffer.constant ? weights : per_context) += buffer.bytes();
  }
  for (const Step& step : plan.steps) {
    const auto* conv = std::get_if<ConvStep>(&step.work);
    if (conv != nullptr) weights += conv->weights.count() * static_cast<int64_t>(size_of(plan.type(conv->input)));
  }
  const int64_t free = free_memory();
  if (per_context + weights <= free) return;
  const Shape shape = plan.inputs.empty() ? Shape{} : plan.buffers[plan.inputs[0]].shape;
  const int64_t batch = shape.empty() ? 1 : std::max<int64_t>(shape[0], 1);
  const int64_t fits = (free - weights) / std::max<int64_t>(ceil_div(per_context, batch), 1);
  throw OutOfMemory(per_context + weights, free, fits > 0 ? fmt::format("a batch of {} would fit", fits) : "");
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(const BackendOptions& options, const CudaOptions& cuda, const Device* device)
      : options_(options),
        cuda_(cuda),
        shared_{.device = device,
                .gpu = device != nullptr ? device->gpu : typical_gpu(cuda.target_sm),
                .constants = ConstantStore(device, 0)} {}

  std::string device() const override { return fmt::format("cuda:{}", cuda_.ordinal); }

  PlanTraits traits() const override {
    // Smaller pictures stay in the cache. A dynamic engine must have the same steps at every size.
    constexpr int64_t large_picture = 6 << 20;
    PlanTraits traits = cuda_plan_traits(options_.half);
    traits.splits_upsampling = !options_.dynamic;
    traits.coarse_operands_from = options_.dynamic ? 0 : large_picture;
    return traits;
  }

  ExecutablePtr compile(const Plan& given, const CompileOptions& options) override {
    const std::lock_guard lock(mutex_);
    if (shared_.target.sm == 0) choose_code();
    const Plan plan = with_fp8_products(given, shared_.gpu, options_.dynamic);
    std::optional<DeviceScope> scope;
    if (shared_.device != nullptr) scope.emplace(*shared_.device);
    const bool tunes = scope && options.effort > 0;
    if (tunes) require_memory(plan);

    std::vector<Task> tasks = make_tasks({plan, shared_.gpu, options_.dynamic});
    fuse_and_tune(tasks, options, shared_);
    Assembly assembly = assemble(plan, tasks);
    const std::shared_ptr<CudaExecutable> executable = load(std::move(assembly.program), assembly.constants);
    choose_order(executable, tunes);
    return executable;
  }

  std::unique_ptr<Runner> make_runner() override {
    if (shared_.device == nullptr) {
      throw Error(fmt::format("the engine is for an sm_{} GPU, which this machine lacks", cuda_.target_sm),
                  "save it and run it there, or use --device cpu");
    }
    return make_cuda_runner(*shared_.device);
  }

  std::string save(std::span<const ExecutablePtr> executables) const override {
    const std::lock_guard lock(mutex_);
    StoredPlans plans{.target = shared_.target, .gpu = shared_.gpu, .choices = shared_.choices};
    for (const auto& [key, kernel] : shared_.kernels) plans.kernels.emplace(key, kernel.binary);
    for (const ExecutablePtr& each : executables) {
      const auto& executable = static_cast<const CudaExecutable&>(*each);
      const Program& program = executable.program;
      if (!program.host_steps.empty()) continue;
      plans.programs.push_back(program);
      for (size_t i = 0; i < program.constants.size(); ++i) {
        if (plans.constants.contains(program.constants[i])) continue;
        plans.constants.emplace(program.constants[i], shared_.constants.content(*executable.constants[i]));
      }
    }
    return write_plans(std::move(plans));
  }

  std::vector<ExecutablePtr> restore(const Blob& saved) override {
    const std::lock_guard lock(mutex_);
    StoredPlans plans = read_plans(saved);
    if (!runs_on(plans.target, plans.gpu, shared_.gpu)) {
      fail("its plan is for an sm_{} GPU, and this one is sm_{}", plans.target.sm, shared_.gpu.sm);
    }
    const Device* device = shared_.device;
    if (device != nullptr && plans.target.cuda_major > driver_version() / 1000) {
      fail("its plan was compiled with CUDA {}, and the driver runs CUDA {} at most", plans.target.cuda_major,
           driver_version() / 1000);
    }
    std::optional<DeviceScope> scope;
    if (device != nullptr) scope.emplace(*device);
    Kernels kernels;
    for (const auto& [key, binary] : plans.kernels) {
      kernels[key] = {Blob::from(std::string(binary.bytes)),
                      device != nullptr ? std::make_shared<Kernel>(*device, binary.bytes) : nullptr};
    }
    shared_.kernels = std::move(kernels);
    shared_.target = plans.target;
    const int planned = plans.gpu.multiprocessors, actual = device != nullptr ? device->gpu.multiprocessors : planned;
    if (plans.version == 1 && (planned >= 2 * actual || actual >= 2 * planned)) {
      drawback_ = fmt::format("its plan is for {} multiprocessors, and this GPU has {}", planned, actual);
    }
    const bool uses_tensor_cores = plans.gpu.has_tensor_cores();
    if (device != nullptr && plans.gpu.sm == device->gpu.sm && uses_tensor_cores != device->gpu.has_tensor_cores()) {
      drawback_ = fmt::format("its plan is for a GPU {} tensor cores, unlike the {}",
                              uses_tensor_cores ? "with" : "without", device->gpu.name);
    }
    shared_.gpu = plans.gpu;
    shared_.gpu.multiprocessors = actual;
    shared_.choices = std::move(plans.choices);

    std::vector<ExecutablePtr> executables;
    for (Program& program : plans.programs) {
      for (ScheduledLaunch& each : program.launches) each.launch.size_grid(actual);
      std::vector<Constant> constants;
      for (const Digest& key : program.constants) {
        const Blob& content = plans.constants.at(key);
        constants.push_back({key, static_cast<int64_t>(content.bytes.size()), [content] { return content; }});
      }
      executables.push_back(load(std::move(program), constants));
    }
    return executables;
  }

  std::string drawback() const override { return drawback_; }

 private:
  void choose_code() {
    PlannedGpu planned = planned_gpu(shared_.gpu, shared_.device != nullptr, cuda_.cuda_major);
    shared_.gpu = std::move(planned.gpu);
    shared_.target = planned.target;
  }

  std::shared_ptr<CudaExecutable> load(Program program, std::span<const Constant> constants) {
    auto executable = std::make_shared<CudaExecutable>();
    executable->constants = shared_.constants.acquire(constants);
    for (const ScheduledLaunch& each : program.launches) {
      executable->kernels.push_back(shared_.kernels.at(each.launch.kernel).loaded);
    }
    executable->program = std::move(program);
    executable->overlap = shared_.overlaps_launches();
    return executable;
  }

  /// Branches side by side fill a GPU that small layers leave idle, but each fork and join costs a little.
  void choose_order(const std::shared_ptr<CudaExecutable>& executable, bool tunes) {
    const std::string key = "order", side_by_side = "side by side";
    Program& program = executable->program;
    if (!tunes || !program.host_steps.empty()) {
      const std::vector<std::string> known = shared_.choices.nearest(key, program.memory.arena);
      program.side_by_side = !known.empty() && known.front() == side_by_side;
      return;
    }
    std::vector<Tensor> zeros;
    for (const TensorType& input : program.inputs) zeros.emplace_back(input.type, input.shape);
    const auto time_with = [&](bool branches) {
      program.side_by_side = branches;
      return median(make_runner()->time(executable, zeros, 9));
    };
    try {
      const double apart = time_with(true), in_turn = time_with(false);
      log_debug("branches side by side take {:.4f} ms, and in turn {:.4f} ms", apart, in_turn);
      program.side_by_side = apart < in_turn;
    } catch (const Error& error) {
      log_debug("the order of launches was not timed: {}", error.what());  // zeros may be a bad input
      program.side_by_side = false;
    }
    shared_.choices.made[key][program.memory.arena] = program.side_by_side ? side_by_side : "in turn";
  }

  BackendOptions options_;
  CudaOptions cuda_;
  mutable std::mutex mutex_;
  SharedState shared_;
  std::string drawback_;
};

}  // namespace
}  // namespace kiln::cuda

namespace kiln {

std::string cuda_unavailable_reason(int ordinal) { return cuda::missing_for_device(ordinal); }

std::string cuda_driver_fault() { return cuda::driver_fault(); }

std::string cuda_identity(const CudaOptions& options) {
  const cuda::Device* device = cuda::device_for(options);
  if (device == nullptr) return "";
  return fmt::format("{} {} {} {}", device->gpu.name, device->gpu.sm, device->gpu.multiprocessors,
                     cuda::driver_version());
}

std::string cuda_planning_settings() { return cuda::planning_settings(); }

std::string cuda_compiler_unavailable_reason(int cuda_major) { return cuda::missing_for_compiler(cuda_major); }

std::string cuda_compiler_remedy(int cuda_major) { return cuda::remedy_for_compiler(cuda_major); }

PlanTraits cuda_plan_traits(bool half) { return {.half = half, .pixel_alignment = 16, .merge_siblings_below = 4096}; }

std::unique_ptr<Backend> make_cuda_backend(const BackendOptions& options, const CudaOptions& cuda) {
  return std::make_unique<cuda::CudaBackend>(options, cuda, cuda::device_for(cuda));
}

}  // namespace kiln
