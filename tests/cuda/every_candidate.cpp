#include "cuda/every_candidate.h"

#include <cstdlib>

#include "cuda/fp8_products.h"
#include "cuda/planned_gpu.h"
#include "passes/optimize.h"
#include "plan/lower.h"
#include "selftest/candidate_check.h"
#include "support/random.h"

namespace kiln::test {
namespace {

using namespace cuda;  // NOLINT

int number_from_environment(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr && *text != 0 ? static_cast<int>(std::strtol(text, nullptr, 10)) : otherwise;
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

/// Those that are claimed and that no claimed one holds. One must have `layers` layers.
std::vector<Task> longest_chains(const StepContext& context, size_t layers) {
  std::vector<MergedTask> runs;
  for (MergedTask& run : chained_tasks(make_tasks(context))) {
    if (!run.task.offers().candidates.empty()) runs.push_back(std::move(run));
  }
  std::vector<Task> longest;
  size_t most = 0;
  for (const MergedTask& run : runs) {
    const auto holds = [&](const MergedTask& other) { return other.first <= run.first && other.second >= run.second; };
    if (std::ranges::count_if(runs, holds) == 1) longest.push_back(run.task);
    most = std::max(most, run.task.group.steps.size());
  }
  EXPECT_GE(most, context.gpu.has(Feature::mma) ? layers : 0);
  return longest;
}

}  // namespace

size_t check_every_candidate(const Graph& graph, const CandidateCheck& check) {
  const Device& device = Device::open(0);
  const DeviceScope scope(device);
  const auto [gpu, target] = planned_gpu(device.gpu, true, 0);

  const Plan plan =
      with_fp8_products(make_plan(optimize(graph), selftest::checked_traits(check.half, check.dynamic)), gpu, true);
  const StepContext context{plan, gpu, check.dynamic};
  std::vector<Task> tasks = check.chains > 0 ? longest_chains(context, check.chains) : selftest::claimed_tasks(context);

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

  selftest::CandidateChecker checker(device, Stream(device), kernels, plan, random_inputs(graph));
  size_t checked = 0;
  for (size_t i = 0; i < tasks.size(); ++i) {
    checked += specs[i].size();
    for (const Implementation& spec : specs[i])
      EXPECT_EQ(checker.fault(tasks[i], spec), "") << tasks[i].key << " by " << spec.tactic;
  }
  return checked;
}

}  // namespace kiln::test
