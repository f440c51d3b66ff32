#include "selftest/kernel_check.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "base/text.h"
#include "cuda/backend.h"
#include "cuda/planned_gpu.h"
#include "graph/evaluate.h"
#include "ops/heads/masks.h"
#include "plan/lower.h"
#include "selftest/candidate_check.h"
#include "selftest/kernel_sample.h"
#include "synthetic/mismatch.h"
#include "synthetic/net.h"

namespace kiln::selftest {
namespace {

/// The edges of one picture's objects, in order. Devices cut them into spans differently.
Tensor joined_edges(const std::vector<Tensor>& outputs) {
  const std::span<const int32_t> spans = elements<int32_t>(outputs[0]);
  const std::span<const uint32_t> all = elements<uint32_t>(outputs[1]);
  std::vector<int64_t> edges;
  for (size_t i = 0; i < spans.size(); i += 2) {
    const int64_t start = spans[i], end = start + spans[i + 1];
    if (start < 0 || end > std::ssize(all)) fail("a span lies outside the edges");
    for (int64_t at = start; at < end; ++at) edges.push_back(all[at]);
  }
  return make_tensor({std::ssize(edges)}, edges);
}

std::string mask_fault(int ordinal) {
  synthetic::Net net;
  Graph& graph = net.graph;
  const Tensor objects = make_tensor<int32_t>({1, 1}, {2}), rows = make_tensor<int32_t>({1, 2}, {2, 0});
  const Graph masks =
      net.finish(graph.add_multi(Masks{.input_width = 64, .input_height = 48, .capacity = 4096},
                                 {graph.add_constant(placed_frame(nullptr)), graph.add_constant(objects),
                                  net.constant({1, 2, 4}), graph.add_constant(rows), net.input({1, 3, 12, 16})}));
  const std::vector<Tensor> inputs = synthetic::random_inputs(masks);
  try {
    const auto backend = make_cuda_backend({}, {.ordinal = ordinal});
    const ExecutablePtr executable = backend->compile(make_plan(masks, backend->traits()), {});
    const auto is_on_gpu = [](const LayerInfo& layer) { return layer.tactic == "masks"; };
    if (std::ranges::none_of(executable->layers(), is_on_gpu)) return "the kernel does not compile";
    return synthetic::mismatch(joined_edges(backend->make_runner()->run(executable, inputs)),
                               joined_edges(evaluate(masks, inputs)), 0);
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

std::string family_of(std::string_view tactic) {
  std::vector<std::string> words;
  for (const std::string_view word : split(tactic, " ")) {
    if (!words.empty() && word.find_first_of("0123456789=") != std::string_view::npos) break;
    words.emplace_back(word);
  }
  return joined(words, " ");
}

std::vector<FamilyResult> check_kernels(int ordinal, int count, const ProgressCallback& progress) {
  const cuda::Device& device = cuda::Device::open(ordinal);
  const cuda::DeviceScope scope(device);
  const cuda::PlannedGpu planned = cuda::planned_gpu(device.gpu, true, 0);
  const cuda::PinnedMemory frame(device, frame_bytes);
  std::memcpy(frame.host(), synthetic::Random(1).tensor(DataType::uint8, {frame_bytes}).data(), frame_bytes);
  const std::vector<Problem> all = problems(static_cast<const uint8_t*>(frame.host()));
  const KernelSample sample(planned.gpu, all, count);

  std::vector<const cuda::LaunchSpec*> launches;
  int64_t done = 0, total = 0;
  for (const KernelSample::Planned& each : sample.plans()) {
    total += std::ssize(each.entries);
    for (const KernelSample::Entry& entry : each.entries) {
      for (const cuda::LaunchSpec& launch : entry.implementation.launches) launches.push_back(&launch);
    }
  }
  cuda::Kernels kernels;
  cuda::add_kernels(launches, planned.target, &device, progress, kernels);

  const cuda::Stream stream(device);  // none can be made once a kernel has crashed
  std::map<std::string, FamilyResult> families;
  const auto record = [&](const std::string& tactic, const std::string& precision, const std::string& layer,
                          const std::string& fault) {
    FamilyResult& result = families[family_of(tactic)];
    result.family = family_of(tactic);
    if (std::ranges::count(result.precisions, precision) == 0) result.precisions.push_back(precision);
    std::ranges::sort(result.precisions);
    ++result.kernels;
    if (!fault.empty()) result.faults.push_back(fmt::format("{}, on {}: {}", tactic, layer, fault));
  };
  record("masks", "fp32", "two objects", mask_fault(ordinal));
  for (const auto& [problem, plan, entries] : sample.plans()) {
    if (entries.empty()) continue;
    CandidateChecker checker(device, stream, kernels, plan, synthetic::random_inputs(problem->graph));
    for (const auto& [task, implementation] : entries) {
      record(implementation.tactic, implementation.precision, fmt::format("{} of the {}", task->key, problem->name),
             checker.fault(*task, implementation));
      if (progress) progress("checking kernels", ++done, total);
    }
  }
  std::vector<FamilyResult> results;
  for (auto& [name, result] : families) results.push_back(std::move(result));
  return results;
}

std::string describe_machine(int ordinal) {
  const cuda::Gpu& gpu = cuda::Device::open(ordinal).gpu;
  const cuda::Gpu planned = cuda::planned_gpu(gpu, true, 0).gpu;
  const auto release = [](int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); };
  std::string text = fmt::format("{} (sm_{}, {} multiprocessors), a driver for CUDA {}, NVRTC {}", gpu.name, gpu.sm,
                                 gpu.multiprocessors, release(cuda::driver_version()), release(planned.nvrtc_version));
  if (planned.sm != gpu.sm || planned.name != gpu.name)
    text +=
        fmt::format(", with code for sm_{}{}", planned.sm, planned.has_tensor_cores() ? "" : " without tensor cores");
  if (planned.fp16_sums != cuda::Fp16Sums::automatic)
    text += planned.fp16_sums == cuda::Fp16Sums::on ? ", FP16 sums on" : ", FP16 sums off";
  return text;
}

}  // namespace kiln::selftest
