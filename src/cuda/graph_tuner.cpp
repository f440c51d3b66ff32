#include "cuda/graph_tuner.h"

#include <algorithm>
#include <chrono>
#include <map>

#include "base/disk_cache.h"
#include "base/log.h"
#include "cuda/kernel_timer.h"

namespace kiln::cuda {
namespace {

using Clock = std::chrono::steady_clock;

/// Judges changes to the tasks one after the other: by timing until its time is up, or as an earlier build did.
class Judge {
 public:
  Judge(std::vector<Task>& tasks, SharedState& shared, std::chrono::milliseconds allowed)
      : tasks_(tasks), shared_(shared), timer_(shared) {
    key_ = fmt::format("whole {} {} {}", shared.device->gpu.name, shared.gpu.multiprocessors, allowed.count());
    for (const Task& task : tasks) key_ += timing_key(task.chosen).hex() + std::to_string(task.runners_up.size());
    if (const std::optional<Blob> cached = disk_cache::find("timings", key_)) {
      recalled_ = std::string(cached->bytes);
      return;
    }
    const Assembly assembly = assemble(plan(), tasks);
    timer_.reserve_for(assembly.program);
    best_ = timer_.prepare(assembly, false);
    constexpr double enough_milliseconds = 1.5;
    runs_ = std::clamp(static_cast<int>(enough_milliseconds / std::max(timer_.milliseconds(*best_, 3), 1e-3)), 3, 15);
    side_by_side_ = true;
    side_by_side_ = is_faster();
    end_ = Clock::now() + allowed;
  }

  bool goes_on() const { return recalled_ ? verdicts_.size() < recalled_->size() : Clock::now() < end_; }

  /// Whether the tasks, as they now are, beat the best so far.
  bool accepts() {
    const bool accepted = recalled_ ? (*recalled_)[verdicts_.size()] == 'y' : is_faster();
    verdicts_ += accepted ? 'y' : 'n';
    return accepted;
  }

  void finish() {
    add_missing_kernels();
    if (!recalled_) disk_cache::store("timings", key_, verdicts_);
    log_debug("in the whole graph, {} of {} changes were faster", std::ranges::count(verdicts_, 'y'), verdicts_.size());
  }

 private:
  void add_missing_kernels() {
    std::vector<const LaunchSpec*> launches;
    for (const Task& task : tasks_) {
      for (const LaunchSpec& each : task.chosen.launches) launches.push_back(&each);
    }
    add_kernels(launches, shared_.target, shared_.device, {}, shared_.kernels);
  }

  const Plan& plan() const { return tasks_[0].context.plan; }

  bool is_faster() {
    constexpr double least_gain = 0.001;
    try {
      add_missing_kernels();
      std::unique_ptr<KernelTimer::Inference> trial = timer_.prepare(assemble(plan(), tasks_), side_by_side_);
      if (!trial) return false;
      // The clock drifts, so the two take turns, and a win must be repeated.
      const auto time_of = [&](const auto& inference) { return timer_.milliseconds(*inference, runs_); };
      const double first = time_of(trial), old = time_of(best_);
      if (first > (1 - least_gain) * old || time_of(trial) > (1 - least_gain) * std::min(old, time_of(best_)))
        return false;
      log_debug("the whole graph takes {:.4f} ms in place of {:.4f}", first, old);
      best_ = std::move(trial);
      return true;
    } catch (const OutOfMemory&) {
      return false;
    }
  }

  std::vector<Task>& tasks_;
  SharedState& shared_;
  KernelTimer timer_;
  std::string key_, verdicts_;
  std::optional<std::string> recalled_;
  std::unique_ptr<KernelTimer::Inference> best_;
  bool side_by_side_ = false;
  int runs_ = 0;
  Clock::time_point end_;
};

/// Puts `added` in the place of `count` tasks from `first` on, and returns those.
std::vector<Task> splice(std::vector<Task>& tasks, size_t first, size_t count, std::vector<Task> added) {
  std::vector<Task> all, removed;
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (i == first) std::ranges::move(added, std::back_inserter(all));
    (i >= first && i < first + count ? removed : all).push_back(std::move(tasks[i]));
  }
  tasks = std::move(all);
  return removed;
}

void try_parts(std::vector<Task>& tasks, Judge& judge) {
  constexpr double near = 1.3;
  for (size_t i = tasks.size(); i-- > 0 && judge.goes_on();) {
    double apart = 0;
    for (const Task& part : tasks[i].parts) apart += part.chosen.milliseconds;
    if (!tasks[i].context.as_chain || apart > near * tasks[i].chosen.milliseconds) continue;
    const size_t count = tasks[i].parts.size();
    std::vector<Task> chain = splice(tasks, i, 1, std::exchange(tasks[i].parts, {}));
    if (judge.accepts()) {
      tasks[i].layer.notes.emplace_back("its chain was faster alone, but slower in the whole graph");
      continue;
    }
    std::vector<Task> parts = splice(tasks, i, count, std::move(chain));
    tasks[i].parts = std::move(parts);
  }
}

/// For each task, the milliseconds by which the longest path through it is shorter than the longest of all.
std::vector<double> slack_of(const std::vector<Task>& tasks) {
  std::vector<Access> touched;
  for (const Task& task : tasks) touched.push_back(task.group.access);
  const std::vector<std::vector<int>> producers = data_dependencies(touched);
  std::vector<double> up_to(tasks.size()), after(tasks.size()), slack(tasks.size());
  for (size_t i = 0; i < tasks.size(); ++i) {
    for (const int producer : producers[i]) up_to[i] = std::max(up_to[i], up_to[producer]);
    up_to[i] += tasks[i].chosen.milliseconds;
  }
  const double longest = std::ranges::max(up_to);
  for (size_t i = tasks.size(); i-- > 0;) {
    for (const int producer : producers[i])
      after[producer] = std::max(after[producer], after[i] + tasks[i].chosen.milliseconds);
    slack[i] = longest - up_to[i] - after[i];
  }
  return slack;
}

/// A side branch that starts early waits in the room that the longest path needs.
void try_late_starts(std::vector<Task>& tasks, Judge& judge) {
  const std::vector<double> slack = slack_of(tasks);
  for (const double least : {0.016, 0.008, 0.005, 0.003}) {
    if (!judge.goes_on()) return;
    std::vector<Task*> changed;
    for (size_t i = 0; i < tasks.size(); ++i) {
      if (slack[i] >= least && std::exchange(tasks[i].starts_early, false)) changed.push_back(&tasks[i]);
    }
    if (changed.empty() || judge.accepts()) continue;
    for (Task* task : changed) task->starts_early = true;
  }
}

void try_runners_up(std::vector<Task>& tasks, Judge& judge) {
  // Layers that are alike change together, which makes the difference large enough to see.
  std::map<std::string, std::vector<Task*>> alike;
  for (Task& task : tasks) {
    std::string key = timing_key(task.chosen).hex();
    for (const Implementation& each : task.runners_up) key += each.tactic;
    alike[key].push_back(&task);
  }
  std::multimap<double, std::pair<std::vector<Task*>*, size_t>, std::greater<>> trials;
  for (auto& [key, group] : alike) {
    const Task& task = *group[0];
    for (size_t rank = 0; rank < task.runners_up.size(); ++rank) {
      constexpr double hoped = 1.3;  // of the time alone, what a choice may lose among others
      const double chance = hoped * task.chosen.milliseconds - task.runners_up[rank].milliseconds;
      trials.emplace(chance * static_cast<double>(group.size()), std::pair(&group, rank));
    }
  }
  for (const auto& [chance, trial] : trials) {
    if (!judge.goes_on()) return;
    const auto exchange = [&, &trial = trial] {
      for (Task* task : *trial.first) std::swap(task->chosen, task->runners_up[trial.second]);
    };
    exchange();
    if (!judge.accepts()) exchange();
  }
}

}  // namespace

void tune_in_graph(std::vector<Task>& tasks, SharedState& shared, int effort) {
  constexpr std::array<int, 4> milliseconds_by_effort{0, 1000, 4000, 12000};
  if (tasks.size() < 2 || std::ranges::any_of(tasks, [](const Task& task) { return task.chosen.launches.empty(); }))
    return;
  std::optional<Judge> judge;
  try {
    judge.emplace(tasks, shared, std::chrono::milliseconds(milliseconds_by_effort.at(effort)));
  } catch (const OutOfMemory&) {
    return;  // the engine itself may still fit
  }
  try_parts(tasks, *judge);
  if (shared.overlaps_launches()) try_late_starts(tasks, *judge);
  try_runners_up(tasks, *judge);
  judge->finish();
  for (const Task& task : tasks) shared.choices.made[task.key][task.size] = task.chosen.tactic;
}

}  // namespace kiln::cuda
