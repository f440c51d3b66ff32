#include "cuda/fusion.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "base/error.h"
#include "cuda/autotuner.h"
#include "cuda/chain_search.h"
#include "cuda/graph_tuner.h"

namespace kiln::cuda {
namespace {

std::string verdict_key(const Task& task) { return task.key + " pays"; }

double least_cost(const Offers& offers) {
  return offers.candidates.empty() ? std::numeric_limits<double>::infinity() : offers.candidates.front().cost;
}

class Fuser {
 public:
  Fuser(std::vector<Task>& tasks, const CompileOptions& options, SharedState& shared)
      : tasks_(tasks), choices_(shared.choices), autotuner_(options, shared) {}

  /// Returns whether it timed its choices.
  bool run(const CompileOptions& options, bool is_first) {
    const bool timed = autotuner_.times();
    if (!options.fuses) {
      finish();
      return false;
    }
    // A light step that joins another saves a pass over memory, which the cost model sees well enough. Timing those
    // groups too takes further rounds of compiling.
    merge(false, timed && options.effort > 1);
    merge(true, timed);
    if (!timed) chain_untimed(tasks_, choices_, is_first);
    finish();
    if (!timed) return false;
    chain_by_time(tasks_, autotuner_, options.effort);
    autotuner_.refine(tasks_);
    return true;
  }

 private:
  /// Merges pairs of tasks, round after round, until no further pair pays.
  void merge(bool takes_convolutions, bool timed) {
    for (;;) {
      std::vector<MergedTask> merged = merged_tasks(tasks_);
      rank(merged, [&](MergedTask& each) {
        const bool is_due = (takes_convolutions || !ends_in_convolution(each)) && seen_.insert(each.task.key).second;
        return is_due ? expected_gain(each, timed) : 0;
      });
      if (merged.empty()) return;
      if (timed) rank_by_time(merged);
      drop_rivals(merged);
      for (const MergedTask& each : merged) {
        auto& verdicts = choices_.made[verdict_key(each.task)];
        if (verdicts.contains(each.task.size)) verdicts[each.task.size] = "yes";
      }
      apply_merges(tasks_, std::move(merged));
    }
  }

  /// Chooses for the remaining tasks. A group whose kernels all fail falls apart, and only a single step goes to the
  /// host.
  void finish() {
    autotuner_.choose(undecided());
    const size_t count = tasks_.size();
    for (Task& task : std::exchange(tasks_, {})) {
      if (task.chosen.launches.empty() && !task.parts.empty()) {
        for (Task& part : task.parts) tasks_.push_back(std::move(part));
        continue;
      }
      if (task.chosen.launches.empty()) task.layer.notes = task.offers().declined;
      tasks_.push_back(std::move(task));
    }
    if (tasks_.size() > count) finish();
  }

  bool ends_in_convolution(const MergedTask& merged) const {
    const Task& second = tasks_[merged.second];
    return std::holds_alternative<ConvStep>(second.context.plan.steps[second.group.steps[0]].work);
  }

  std::vector<Task*> undecided() {
    std::vector<Task*> open;
    for (Task& task : tasks_) {
      if (task.chosen.launches.empty()) open.push_back(&task);
    }
    return open;
  }

  void explain(const MergedTask& merged, std::string_view reason) {
    tasks_[merged.second].layer.notes.push_back(
        fmt::format("not fused with {}: {}", tasks_[merged.first].layer.name, reason));
  }

  /// Keeps those whose gain is above 0, the largest first.
  template <class Gain>
  static void rank(std::vector<MergedTask>& merged, const Gain& gain_of) {
    std::multimap<double, MergedTask, std::greater<>> ranked;
    for (MergedTask& each : merged) {
      if (const double gain = gain_of(each); gain > 0) ranked.emplace(gain, std::move(each));
    }
    merged.clear();
    for (auto& [gain, each] : ranked) merged.push_back(std::move(each));
  }

  /// Untimed, the verdict at the nearest shape comes before the cost model's.
  double expected_gain(MergedTask& merged, bool timed) {
    Task& task = merged.task;
    const std::vector<std::string> verdicts = choices_.nearest(verdict_key(task), task.size);
    if (!timed && !verdicts.empty()) return verdicts.front() == "yes" ? 1 : 0;
    const Offers offers = task.offers();
    if (offers.candidates.empty()) {
      for (const std::string& reason : offers.declined) explain(merged, reason);
      return 0;
    }
    choices_.made[verdict_key(task)][task.size] = "no";
    // The model is unsure of two convolutions in one kernel: a near miss is timed, and a narrow win is not trusted.
    const double doubt = timed ? 1.15 : ends_in_convolution(merged) ? 0.9 : 1;
    const double parts = least_cost(tasks_[merged.first].offers()) + least_cost(tasks_[merged.second].offers());
    if (doubt * parts <= least_cost(offers)) explain(merged, "the cost model expects no gain");
    return doubt * parts - least_cost(offers);
  }

  void rank_by_time(std::vector<MergedTask>& merged) {
    std::vector<Task*> open = undecided();
    for (MergedTask& each : merged) open.push_back(&each.task);
    autotuner_.choose(open);
    rank(merged, [&](const MergedTask& each) {
      const Implementation& both = each.task.chosen;
      const double parts = tasks_[each.first].chosen.milliseconds + tasks_[each.second].chosen.milliseconds;
      if (both.launches.empty()) return 0.0;
      if (parts <= both.milliseconds) {
        explain(each,
                fmt::format("together they take {:.2f} us, and apart {:.2f}", both.milliseconds * 1e3, parts * 1e3));
      }
      return parts - both.milliseconds;
    });
  }

  void drop_rivals(std::vector<MergedTask>& merged) {
    std::set<int> taken;
    rank(merged, [&](const MergedTask& each) {
      if (taken.contains(each.first) || taken.contains(each.second)) {
        explain(each, "another fusion gains more");
        return 0;
      }
      taken.insert({each.first, each.second});
      return 1;
    });
  }

  std::vector<Task>& tasks_;
  Choices& choices_;
  Autotuner autotuner_;
  std::set<std::string> seen_;  ///< the keys of the merges that have been judged
};

}  // namespace

void fuse_and_tune(std::vector<Task>& tasks, const CompileOptions& options, SharedState& shared) {
  if (tasks.empty()) return;
  Kernels needed = shared.kernels;
  const bool is_first = shared.choices.made.empty();
  const bool is_timed = Fuser(tasks, options, shared).run(options, is_first);
  if (is_timed) tune_in_graph(tasks, shared, options.effort);
  if (is_timed || is_first) record_chains(tasks, shared.choices);
  const auto keep = [&](const Task& task) {
    for (const LaunchSpec& each : task.chosen.launches) needed.insert(*shared.kernels.find(each.launch.kernel));
  };
  for (const Task& task : tasks) {
    keep(task);
    // A shape between two tuned ones may mix their choices, and so need a chain's parts.
    if (task.context.as_chain && task.context.dynamic) std::ranges::for_each(task.parts, keep);
  }
  shared.kernels = std::move(needed);
}

}  // namespace kiln::cuda
