#include "cuda/every_candidate.h"

#include <cstdlib>
#include <map>
#include <set>

#include "cuda/constant_store.h"
#include "cuda/kernel_store.h"
#include "cuda/planned_gpu.h"
#include "cuda/runtime/launch_graph.h"
#include "cuda/task.h"
#include "passes/optimize.h"
#include "plan/lower.h"
#include "plan/reference.h"
#include "support/close.h"
#include "support/random.h"

namespace kiln::test {
namespace {

using namespace cuda;  // NOLINT

constexpr int64_t guard_bytes = 4096;
constexpr char poison = '\xff';  // NaN in every float type

int number_from_environment(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr && *text != 0 ? static_cast<int>(std::strtol(text, nullptr, 10)) : otherwise;
}

/// Every buffer of a plan in one block, with poison between them and wherever nothing was put.
struct Image {
  Image(const Plan& plan, const std::vector<Tensor>& inputs) {
    int64_t end = guard_bytes;
    for (const Buffer& buffer : plan.buffers) {
      // No more aligned than a caller's buffer must be.
      offsets.push_back(end + (buffer.port >= 0 ? buffer_alignment : 0));
      end += round_up(buffer.bytes(), 256) + guard_bytes;
    }
    bytes.assign(end, poison);
    for (size_t id = 0; id < offsets.size(); ++id) {
      const Buffer& buffer = plan.buffers[id];
      const Tensor& content = buffer.kind == Buffer::Kind::input ? inputs[buffer.port] : buffer.constant;
      if (content) std::memcpy(&bytes[offsets[id]], content.data(), content.bytes());
    }
  }

  void* base(BufferId id) { return &bytes[offsets[id]]; }

  std::vector<int64_t> offsets;
  std::string bytes;
};

Image with_views(Image image, Image& from, const std::vector<View>& views, const Plan& plan) {
  for (const View& view : views) {
    write_view(view, plan.type(view), image.base(view.buffer),
               read_view(view, plan.type(view), from.base(view.buffer)));
  }
  return image;
}

std::vector<Implementation> spread_of(Task& task, size_t count, std::string_view named, Random& random) {
  Candidates candidates = task.offers().candidates;
  std::erase_if(candidates, [&](const Candidate& each) { return each.name.find(named) == std::string::npos; });
  count = std::min(count, candidates.size());
  std::vector<Implementation> specs;
  for (size_t i = 0; i < count; ++i) {
    const auto first = static_cast<int64_t>(i * candidates.size() / count);
    const auto last = static_cast<int64_t>((i + 1) * candidates.size() / count) - 1;
    specs.push_back(task.implement(candidates[i == 0 ? 0 : random.integer(first, last)]));
  }
  return specs;
}

/// Every step alone, and every group that a tactic claims and that merging pairs can reach.
std::vector<Task> claimed_tasks(const StepContext& context) {
  std::vector<Task> all = make_tasks(context);
  std::vector<std::vector<Task>> partitions{all};
  std::set<std::vector<int>> seen;
  for (size_t i = 0; i < partitions.size(); ++i) {
    for (MergedTask& merged : merged_tasks(partitions[i])) {
      if (!seen.insert(merged.task.group.steps).second || merged.task.offers().candidates.empty()) continue;
      all.push_back(merged.task);
      std::vector<Task> tasks = partitions[i];
      apply_merges(tasks, {merged});
      partitions.push_back(std::move(tasks));
    }
  }
  return all;
}

class GuardedRun {
 public:
  GuardedRun(const Device& device, const Kernels& kernels, bool overlap)
      : device_(device), kernels_(kernels), overlap_(overlap), stream_(device), store_(&device, 1) {}

  std::string run(const Implementation& spec, const Image& before, bool backward) {
    int64_t workspace_bytes = 0;
    for (const LaunchSpec& each : spec.launches) workspace_bytes = std::max(workspace_bytes, each.workspace_bytes);
    const auto workspace = static_cast<int64_t>(before.bytes.size());
    std::string bytes = before.bytes + std::string(workspace_bytes + guard_bytes, poison);
    const DeviceMemory memory(device_, static_cast<int64_t>(bytes.size()));
    const PinnedMemory status(device_, sizeof(uint64_t));

    std::vector<Constant> constants;
    std::vector<Launch> launches;
    for (const LaunchSpec& each : spec.launches) {
      launches.emplace_back(each.heading(backward)).for_each_address([&](Address& address) {
        if (address.space == Address::Space::constant) address.index += static_cast<int32_t>(constants.size());
        if (address.space == Address::Space::buffer)
          address = {.offset = before.offsets[address.index] + address.offset};
        if (address.space == Address::Space::workspace) address = {.offset = workspace + address.offset};
      });
      constants.insert(constants.end(), each.constants.begin(), each.constants.end());
    }
    Bindings bindings{.arena = memory.address(), .status = status.address()};
    const auto stored = store_.acquire(constants);
    for (const auto& constant : stored) bindings.constants.push_back(constant->address);
    std::vector<GraphNode> nodes;
    for (const Launch& launch : launches) {
      const CompiledKernel& kernel = kernels_.at(launch.kernel);
      if (!kernel.fault.empty()) throw Error(kernel.fault);
      nodes.push_back({&launch, kernel.loaded});
    }
    const LaunchGraph graph(device_, chained(nodes), bindings, overlap_);
    stream_.upload(memory.address(), bytes);
    graph.launch(stream_.handle());
    stream_.download(bytes.data(), memory.address(), bytes.size());
    stream_.synchronize();
    EXPECT_EQ(*static_cast<const uint64_t*>(status.host()), 0U) << "a bad index or an overflow";
    EXPECT_EQ(bytes.find_first_not_of(poison, workspace + workspace_bytes), std::string::npos) << "past the workspace";
    return bytes.substr(0, workspace);
  }

 private:
  const Device& device_;
  const Kernels& kernels_;
  bool overlap_;
  Stream stream_;
  ConstantStore store_;
};

::testing::AssertionResult agrees(const Task& task, const Implementation& spec, Image got, Image& expected) {
  const Plan& plan = task.context.plan;
  for (const View& view : task.group.access.writes) {
    const DataType type = plan.type(view);
    const bool is_coarse = type == DataType::float16 || spec.precision == "fp16";
    const Tensor wanted = read_view(view, type, expected.base(view.buffer));
    auto close =
        is_close(read_view(view, type, got.base(view.buffer)), wanted, is_coarse ? half_tolerance : float_tolerance);
    if (!close) return close;
    write_view(view, type, got.base(view.buffer), wanted);
  }
  if (got.bytes != expected.bytes) return ::testing::AssertionFailure() << "it wrote outside its results";
  return ::testing::AssertionSuccess();
}

}  // namespace

void check_every_candidate(const Graph& graph, const CandidateCheck& check) {
  const Device& device = Device::open(0);
  const DeviceScope scope(device);
  const auto [gpu, target] = planned_gpu(device.gpu, true, 0);

  const Plan plan = make_plan(optimize(graph), make_cuda_backend({.half = check.half})->traits());
  std::vector<Task> tasks = claimed_tasks({plan, gpu, check.dynamic});

  Random random(plan.buffers.size());
  std::vector<std::vector<Implementation>> specs;
  std::vector<const LaunchSpec*> launches;
  for (Task& task : tasks) {
    const int count = check.candidates * number_from_environment("KILN_TEST_BREADTH", 1);
    for (const Implementation& spec : specs.emplace_back(spread_of(task, count, check.named, random))) {
      for (const LaunchSpec& each : spec.launches) launches.push_back(&each);
    }
  }
  Kernels kernels;
  add_kernels(launches, target, &device, {}, kernels);

  GuardedRun runner(device, kernels, gpu.has(Feature::dependent_launch));
  Image finished(plan, random_inputs(graph));
  const Image start = finished;
  std::vector<void*> bases;
  for (size_t id = 0; id < plan.buffers.size(); ++id) bases.push_back(finished.base(static_cast<BufferId>(id)));
  for (const Step& step : plan.steps) run_reference(plan, step, bases);

  for (size_t i = 0; i < tasks.size(); ++i) {
    const Image before = with_views(start, finished, tasks[i].group.access.reads, plan);
    Image expected = with_views(before, finished, tasks[i].group.access.writes, plan);
    for (const Implementation& spec : specs[i]) {
      const std::string what = fmt::format("{} by {}", tasks[i].key, spec.tactic);
      Image got = before;
      got.bytes = with_context(what, [&] { return runner.run(spec, before, false); });
      EXPECT_TRUE(agrees(tasks[i], spec, got, expected)) << what;
      EXPECT_TRUE(runner.run(spec, before, true) == got.bytes) << what << " does not repeat";
    }
  }
}

}  // namespace kiln::test
