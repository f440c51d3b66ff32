#include "selftest/candidate_check.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "cuda/backend.h"
#include "cuda/runtime/launch_graph.h"
#include "plan/reference.h"
#include "synthetic/mismatch.h"

namespace kiln::selftest {
namespace {

using namespace cuda;  // NOLINT

constexpr int64_t guard_bytes = 4096;
constexpr char poison = '\xff';  // NaN in every float type

MemoryImage with_views(MemoryImage image, MemoryImage& from, const std::vector<View>& views, const Plan& plan) {
  for (const View& view : views) {
    write_view(view, plan.type(view), image.base(view.buffer),
               read_view(view, plan.type(view), from.base(view.buffer)));
  }
  return image;
}

std::string disagreement(const Task& task, const Implementation& implementation, MemoryImage got,
                         MemoryImage expected) {
  const Plan& plan = task.context.plan;
  for (const View& view : task.group.access.writes) {
    const DataType type = plan.type(view);
    const bool is_coarse =
        type == DataType::float16 || implementation.precision == "fp16" || implementation.precision == "fp8";
    const Tensor wanted = read_view(view, type, expected.base(view.buffer));
    std::string difference = synthetic::mismatch(read_view(view, type, got.base(view.buffer)), wanted,
                                                 is_coarse ? synthetic::half_tolerance : synthetic::float_tolerance);
    if (!difference.empty()) return difference;
    write_view(view, type, got.base(view.buffer), wanted);
  }
  return got.bytes == expected.bytes ? "" : "it wrote outside its results";
}

}  // namespace

PlanTraits checked_traits(bool half, bool dynamic) {
  PlanTraits traits = cuda_plan_traits(half);
  traits.splits_upsampling = !dynamic;
  traits.coarse_operands_from = dynamic ? 0 : 1;
  return traits;
}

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

MemoryImage::MemoryImage(const Plan& plan, Tensors inputs) {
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

CandidateChecker::CandidateChecker(const Device& device, Stream stream, const Kernels& kernels, const Plan& plan,
                                   Tensors inputs)
    : device_(device),
      kernels_(kernels),
      stream_(std::move(stream)),
      store_(&device, 1),
      start_(plan, inputs),
      finished_(start_) {
  std::vector<void*> bases;
  for (size_t id = 0; id < plan.buffers.size(); ++id) bases.push_back(finished_.base(static_cast<BufferId>(id)));
  for (const Step& step : plan.steps) run_reference(plan, step, bases);
}

std::string CandidateChecker::fault(const Task& task, const Implementation& implementation) {
  const Plan& plan = task.context.plan;
  const bool overlap = task.context.gpu.has(Feature::dependent_launch);
  const MemoryImage before = with_views(start_, finished_, task.group.access.reads, plan);
  try {
    MemoryImage got = before;
    got.bytes = run(implementation, before, overlap, false);
    std::string difference =
        disagreement(task, implementation, got, with_views(before, finished_, task.group.access.writes, plan));
    if (!difference.empty()) return difference;
    return run(implementation, before, overlap, true) == got.bytes ? "" : "its results do not repeat";
  } catch (const Error& error) {
    return error.what();
  }
}

std::string CandidateChecker::run(const Implementation& implementation, const MemoryImage& before, bool overlap,
                                  bool backward) {
  int64_t workspace_bytes = 0;
  for (const LaunchSpec& each : implementation.launches)
    workspace_bytes = std::max(workspace_bytes, each.workspace_bytes);
  const auto workspace = static_cast<int64_t>(before.bytes.size());
  std::string bytes = before.bytes + std::string(workspace_bytes + guard_bytes, poison);
  const DeviceMemory memory(device_, static_cast<int64_t>(bytes.size()));
  const PinnedMemory status(device_, sizeof(uint64_t));

  std::vector<Constant> constants;
  std::vector<Launch> launches;
  for (const LaunchSpec& each : implementation.launches) {
    launches.emplace_back(each.heading(backward)).for_each_address([&](Address& address) {
      if (address.space == Address::Space::constant) address.index += static_cast<int32_t>(constants.size());
      if (address.space == Address::Space::buffer) address = {.offset = before.offsets[address.index] + address.offset};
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
  const LaunchGraph graph(device_, chained(nodes), bindings, overlap);
  stream_.upload(memory.address(), bytes);
  graph.launch(stream_.handle());
  stream_.download(bytes.data(), memory.address(), bytes.size());
  stream_.synchronize();
  if (*static_cast<const uint64_t*>(status.host()) != 0) fail("it reports a bad index or an overflow");
  if (bytes.find_first_not_of(poison, workspace + workspace_bytes) != std::string::npos)
    fail("it wrote past its workspace");
  return bytes.substr(0, workspace);
}

}  // namespace kiln::selftest
