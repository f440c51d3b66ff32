#pragma once

#include <string>
#include <vector>

#include "cuda/tactics/tactic.h"
#include "kiln/engine_types.h"
#include "plan/groups.h"

namespace kiln::cuda {

/// A candidate with its launches made.
struct Implementation {
  std::string tactic, precision;
  std::vector<LaunchSpec> launches;
  double cost = 0;
  double milliseconds = 0;  ///< 0 if it was not timed
};

/// A group of steps, on its way to becoming a layer.
struct Task {
  Group group;
  StepContext context;
  std::string key;   ///< names it in every plan of the engine
  int64_t size = 0;  ///< the elements that its first step writes
  LayerInfo layer;
  std::vector<Task> parts;                 ///< the tasks that it was merged from, if any
  Implementation chosen;                   ///< without launches, it runs on the host
  std::vector<Implementation> runners_up;  ///< that timed nearly as fast, the fastest first
  bool starts_early = true;                ///< see ScheduledLaunch

  /// The candidates refer to the task.
  Offers offers(std::span<const std::string> wanted = {});
  Implementation implement(const Candidate& candidate) const;
};

/// One for each step. They refer to the plan and the GPU of `context`.
std::vector<Task> make_tasks(const StepContext& context);

struct MergedTask {
  int first = 0, second = 0;  ///< the places of its parts
  Task task;
};
/// A task for each of legal_merges(), without its `parts`.
std::vector<MergedTask> merged_tasks(const std::vector<Task>& tasks);
/// Likewise for convolution_runs(), as chains. Their parts are all tasks from `first` to `second`.
std::vector<MergedTask> chained_tasks(const std::vector<Task>& tasks);
/// Puts merged tasks in the place of their parts. No two may share a part.
void apply_merges(std::vector<Task>& tasks, std::vector<MergedTask> merged);

}  // namespace kiln::cuda
