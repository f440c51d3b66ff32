#include "cuda/task.h"

#include <map>

#include "base/error.h"
#include "plan/layer_info.h"

namespace kiln::cuda {

Offers Task::offers(std::span<const std::string> wanted) {
  context.wanted = wanted;
  Offers offered = offers_for(group, context);
  context.wanted = {};
  return offered;
}

Implementation Task::implement(const Candidate& candidate) const {
  // A long kernel gains less from an early start than from the cache that holds its loads in flight.
  constexpr int64_t long_kernel_bytes = 24 << 20;
  Implementation result{candidate.name, candidate.precision, candidate.make(), candidate.cost};
  for (LaunchSpec& each : result.launches) {
    each.launch.makes_room = layer.bytes < long_kernel_bytes || !each.launch.tensor_maps.empty();
  }
  return result;
}

std::vector<Task> make_tasks(const StepContext& context) {
  std::map<std::string, int> namesakes;
  std::vector<Task> tasks;
  for (const Group& group : single_groups(context.plan)) {
    Task task{.group = group, .context = context, .layer = layer_info(context.plan, group)};
    const std::string name = task.layer.op + " " + task.layer.name;
    task.key = fmt::format("{} {}", name, namesakes[name]++);
    for (const View& view : group.access.writes) task.size += view.count();
    tasks.push_back(std::move(task));
  }
  return tasks;
}

std::vector<MergedTask> merged_tasks(const std::vector<Task>& tasks) {
  if (tasks.empty()) return {};
  const StepContext& context = tasks[0].context;
  std::vector<Group> groups;
  for (const Task& task : tasks) groups.push_back(task.group);
  std::vector<MergedTask> merged;
  for (const auto& [first, second, group] : legal_merges(context.plan, groups)) {
    const std::string key = tasks[first].key + " then " + tasks[second].key;
    merged.push_back({first, second, {group, context, key, tasks[first].size, layer_info(context.plan, group)}});
  }
  return merged;
}

std::vector<MergedTask> chained_tasks(const std::vector<Task>& tasks) {
  constexpr size_t most_layers = 10;
  if (tasks.empty()) return {};
  StepContext context = tasks[0].context;
  context.as_chain = true;
  std::vector<Group> groups;
  for (const Task& task : tasks) groups.push_back(task.group);
  std::vector<MergedTask> chained;
  for (const auto& [first, last, group] : convolution_runs(context.plan, groups, most_layers)) {
    // Without TMA, even one layer may gain from loading each pixel once.
    if (first == last && context.gpu.has(Feature::wgmma)) continue;
    const std::string key = fmt::format("{} through {}", tasks[first].key, tasks[last].key);
    chained.push_back({first, last, {group, context, key, tasks[first].size, layer_info(context.plan, group)}});
  }
  return chained;
}

void apply_merges(std::vector<Task>& tasks, std::vector<MergedTask> merged) {
  std::vector<Task*> places;
  for (Task& task : tasks) places.push_back(&task);
  for (auto& [first, second, task] : merged) {
    for (int part = first; part <= second; ++part) {
      if (part != first && part != second && !task.context.as_chain) continue;
      task.parts.push_back(std::move(*std::exchange(places[part], part == first ? &task : nullptr)));
    }
  }
  std::vector<Task> result;
  for (Task* task : places) {
    if (task != nullptr) result.push_back(std::move(*task));
  }
  tasks = std::move(result);
}

}  // namespace kiln::cuda
