#include "cuda/chain_search.h"

#include <algorithm>
#include <limits>

#include "base/log.h"
#include "base/thread_pool.h"

namespace kiln::cuda {
namespace {

/// Under it, a plan's choices list the keys of its chains, a line each.
std::string list_key(const std::vector<Task>& tasks) {
  const Task* first = tasks.data();
  while (!first->parts.empty()) first = first->parts.data();
  return "chains from " + first->key;
}

double cheapest(Task& task) {
  const Candidates candidates = task.offers().candidates;
  return candidates.empty() ? std::numeric_limits<double>::infinity() : candidates.front().cost;
}

/// The places of the runs that share no task and gain most together. `runs` rise by their first tasks.
std::vector<size_t> best_runs(const std::vector<MergedTask>& runs, const std::vector<double>& gains, size_t tasks) {
  std::vector<double> gained(tasks + 1);  // from each task on
  std::vector<std::optional<size_t>> starting(tasks);
  for (size_t task = tasks, i = runs.size(); task-- > 0;) {
    gained[task] = gained[task + 1];
    for (; i > 0 && runs[i - 1].first == static_cast<int>(task); --i) {
      const double total = gains[i - 1] + gained[runs[i - 1].second + 1];
      if (gains[i - 1] > 0 && total > gained[task]) gained[task] = total, starting[task] = i - 1;
    }
  }
  std::vector<size_t> best;
  for (size_t task = 0; task < tasks; ++task) {
    if (const std::optional<size_t> run = starting[task]) best.push_back(*run), task = runs[*run].second;
  }
  return best;
}

void apply_chains(std::vector<Task>& tasks, std::vector<MergedTask>& runs, const std::vector<size_t>& best) {
  std::vector<MergedTask> taken;
  for (const size_t i : best) taken.push_back(std::move(runs[i]));
  apply_merges(tasks, std::move(taken));
}

}  // namespace

void chain_by_time(std::vector<Task>& tasks, Autotuner& autotuner, int effort) {
  // Among other kernels a launch takes longer than when it is repeated. The graph tuner undoes a chain that loses.
  constexpr double optimism = 0.95, slight = 0.005, launch_milliseconds = 0.0003;
  double cycles = 0, milliseconds = 0;
  for (const Task& task : tasks) {
    if (task.chosen.milliseconds > 0) cycles += task.chosen.cost, milliseconds += task.chosen.milliseconds;
  }
  std::vector<MergedTask> runs = chained_tasks(tasks);
  std::vector<double> apart(runs.size()), gains(runs.size());
  parallel_for(std::ssize(runs), [&](int64_t i) {
    for (int part = runs[i].first; part <= runs[i].second; ++part) apart[i] += tasks[part].chosen.milliseconds;
    apart[i] += (runs[i].second - runs[i].first) * launch_milliseconds;
    gains[i] = apart[i] - optimism * cheapest(runs[i].task) * milliseconds / cycles;
  });

  // Each round times the runs that look best. One that disappoints makes way for others in the next.
  std::vector<bool> is_timed(runs.size());
  for (int round = 0; round < 1 << effort; ++round) {
    std::vector<size_t> due = best_runs(runs, gains, tasks.size());
    std::erase_if(due, [&](size_t i) { return is_timed[i]; });
    if (round > 0 && std::ranges::all_of(due, [&](size_t i) { return gains[i] < slight * milliseconds; })) break;
    std::vector<Task*> open;
    for (const size_t i : due) open.push_back(&runs[i].task);
    autotuner.choose(open);
    for (const size_t i : due) {
      const Implementation& chain = runs[i].task.chosen;
      is_timed[i] = true;
      gains[i] = chain.launches.empty() ? 0 : apart[i] - chain.milliseconds;
      const std::string verdict =
          fmt::format("as a chain up to {} it takes {:.2f} us, and apart {:.2f}", tasks[runs[i].second].layer.name,
                      chain.milliseconds * 1e3, apart[i] * 1e3);
      log_debug("{}: {}", tasks[runs[i].first].key, verdict);
      if (gains[i] < 0) tasks[runs[i].first].layer.notes.push_back(verdict);
    }
  }
  for (size_t i = 0; i < runs.size(); ++i) {
    if (!is_timed[i]) gains[i] = 0;
  }
  apply_chains(tasks, runs, best_runs(runs, gains, tasks.size()));
}

void chain_untimed(std::vector<Task>& tasks, const Choices& choices, bool is_first) {
  constexpr double doubt = 0.8;  // a narrow win is not trusted
  const std::vector<std::string> lists = choices.nearest(list_key(tasks), tasks[0].size);
  if (!is_first && (lists.empty() || lists.front() == "\n")) return;
  std::vector<MergedTask> runs = chained_tasks(tasks);
  std::vector<double> costs(tasks.size()), gains(runs.size());
  if (is_first) {
    parallel_for(std::ssize(tasks), [&](int64_t i) { costs[i] = cheapest(tasks[i]); });
    parallel_for(std::ssize(runs), [&](int64_t i) {
      for (int part = runs[i].first; part <= runs[i].second; ++part) gains[i] += doubt * costs[part];
      gains[i] -= cheapest(runs[i].task);
    });
  } else {
    for (size_t i = 0; i < runs.size(); ++i)
      gains[i] = lists.front().find("\n" + runs[i].task.key + "\n") != std::string::npos ? 1 : 0;
  }
  apply_chains(tasks, runs, best_runs(runs, gains, tasks.size()));
}

void record_chains(const std::vector<Task>& tasks, Choices& choices) {
  std::string list = "\n";
  for (const Task& task : tasks) {
    if (task.context.as_chain) list += task.key + "\n";
  }
  choices.made[list_key(tasks)][tasks[0].size] = list;
}

}  // namespace kiln::cuda
