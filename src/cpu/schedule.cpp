#include "cpu/schedule.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <optional>
#include <utility>

#include "base/work_sharing.h"

namespace kiln::cpu {

std::vector<Job> make_jobs(std::span<const LayerPtr> layers, std::span<const std::vector<int>> follows) {
  std::vector<Job> jobs;
  std::vector<int> job_of;
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    const auto* parallel = dynamic_cast<const ParallelLayer*>(layers[layer].get());
    const int64_t tasks = parallel != nullptr ? parallel->task_count() : 0;
    if (tasks != 1 || jobs.empty() || jobs.back().tasks != 1) jobs.push_back({.first = layer, .tasks = tasks});
    Job& job = jobs.back();
    job.end = layer + 1;
    job_of.push_back(static_cast<int>(jobs.size()) - 1);
    for (const int earlier : follows[layer]) {
      if (job_of[earlier] != job_of[layer]) job.follows.push_back(job_of[earlier]);
    }
  }
  return jobs;
}

struct Scheduler::State {
  struct alignas(unshared_bytes) Count {
    std::atomic<int64_t> tasks = 0;
  };

  std::vector<Share> shares;      ///< by job, and then by thread
  std::vector<Count> unfinished;  ///< by job
  std::span<const Job> jobs;
  std::span<const LayerPtr> layers;
  LayerFault fault;
  std::atomic<bool> failed = false;
  alignas(unshared_bytes) WaitingRoom room;

  void start(int64_t threads) {
    if (shares.size() < jobs.size() * threads) shares = std::vector<Share>(jobs.size() * threads);
    if (unfinished.size() < jobs.size()) unfinished = std::vector<Count>(jobs.size());
    failed = false;
    for (size_t job = 0; job < jobs.size(); ++job) {
      const int64_t tasks = jobs[job].tasks;
      unfinished[job].tasks.store(tasks, std::memory_order_relaxed);
      for (int64_t thread = 0; thread < threads; ++thread) {
        shares[job * threads + thread].assign(tasks * thread / threads, tasks * (thread + 1) / threads);
      }
    }
  }

  template <class Work>
  void attempt(size_t layer, const Work& work) {
    if (failed.load(std::memory_order_relaxed)) return;
    try {
      work();
    } catch (...) {
      if (!failed.exchange(true)) fault = {layer, std::current_exception()};
    }
  }

  /// A thread starts on its own share, which keeps a part of the picture in its cache, and then helps the others.
  void take_part(size_t index, size_t thread, const Workspace& workspace) {
    const Job& job = jobs[index];
    const size_t threads = workspace.workers.size();
    Worker& worker = workspace.workers[thread];
    worker.held = -1;
    for (size_t step = 0; step < threads && unfinished[index].tasks.load(std::memory_order_relaxed) > 0; ++step) {
      int64_t done = 0;
      while (const std::optional<int64_t> task = shares[index * threads + (thread + step) % threads].take(step == 0)) {
        for (size_t layer = job.first; layer < job.end; ++layer) {
          if (layer > job.first) worker.held = -1;
          attempt(layer,
                  [&] { static_cast<const ParallelLayer&>(*layers[layer]).run_task(workspace.bases, *task, worker); });
        }
        ++done;
      }
      if (done > 0 && (unfinished[index].tasks -= done) == 0) room.wake();
    }
  }

  bool is_ready(size_t job) const {
    return std::ranges::all_of(jobs[job].follows, [&](int earlier) { return unfinished[earlier].tasks == 0; });
  }

  /// Takes part in each of the jobs from `first` up to `end`: always in the earliest that is ready, of the next few.
  void work(size_t first, size_t end, size_t thread, const Workspace& workspace) {
    constexpr size_t horizon = 16;
    constexpr std::chrono::milliseconds spin_time(4);  // more work is sure to come, and waking many threads is slow
    for (uint32_t visited = 0; first < end;) {
      size_t ahead = 0;
      room.wait(
          [&] {
            for (ahead = 0; ahead < std::min(horizon, end - first); ++ahead) {
              if ((visited >> ahead & 1U) == 0 && is_ready(first + ahead)) return true;
            }
            return false;
          },
          spin_time);
      take_part(first + ahead, thread, workspace);
      visited |= 1U << ahead;
      const int passed = std::countr_one(visited);
      first += passed;
      visited >>= passed;
    }
  }
};

Scheduler::Scheduler() : state_(std::make_unique<State>()) {}
Scheduler::~Scheduler() = default;

LayerFault Scheduler::run(std::span<const Job> jobs, std::span<const LayerPtr> layers, const Workspace& workspace) {
  State& state = *state_;
  state.jobs = jobs;
  state.layers = layers;
  state.start(std::ssize(workspace.workers));
  for (size_t first = 0, end = 0; first < jobs.size() && !state.failed; first = end) {
    bool is_shared = false;
    for (; end < jobs.size() && jobs[end].tasks > 0; ++end) is_shared = is_shared || jobs[end].tasks > 1;
    if (end > first) {
      workspace.pool.run(is_shared ? std::ssize(workspace.workers) : 1,
                         [&](int64_t /*index*/, int thread) { state.work(first, end, thread, workspace); });
    } else {
      const size_t layer = jobs[end++].first;
      state.attempt(layer, [&] { layers[layer]->run(workspace); });
    }
  }
  return std::exchange(state.fault, {});
}

}  // namespace kiln::cpu
