#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "base/thread_pool.h"
#include "cpu/isa.h"
#include "cpu/memory.h"

namespace kiln::cpu {

/// What layers are made for.
struct Machine {
  Isa isa;
  int threads = 1;

  const Kernels& kernels() const { return *isa.kernels; }
  int64_t lanes() const { return isa.kernels->lanes; }
};

/// The address of each of a plan's buffers, by BufferId.
using Bases = std::span<void* const>;

/// What one thread keeps from task to task of a layer.
struct alignas(cache_line_bytes) Worker {
  char* scratch = nullptr;
  int64_t held = -1;

  /// Whether the scratch memory must be filled for `block`, or still holds it from this thread's last task.
  bool must_prepare(int64_t block) { return std::exchange(held, block) != block; }
};

struct Workspace {
  Bases bases;
  ThreadPool& pool;
  std::span<Worker> workers;

  /// Calls `work(task, worker)` for each task below `count`.
  template <class Work>
  void share_out(int64_t count, const Work& work) const {
    for (Worker& worker : workers) worker.held = -1;
    pool.run(count, [&](int64_t task, int thread) { work(task, workers[thread]); });
  }
};

/// A step of a plan, ready to run. Immutable. Only the reference layer allocates when it runs.
class Layer {
 public:
  virtual ~Layer() = default;
  virtual void run(const Workspace& workspace) const = 0;
  virtual std::string tactic() const = 0;
  /// For each thread.
  int64_t scratch_bytes() const { return scratch_.bytes(); }

 protected:
  ScratchLayout& scratch() { return scratch_; }

 private:
  ScratchLayout scratch_;
};

/// A layer whose tasks may run in any order, on any threads, and beside those of other layers.
class ParallelLayer : public Layer {
 public:
  virtual int64_t task_count() const = 0;
  virtual void run_task(Bases bases, int64_t task, Worker& worker) const = 0;

  void run(const Workspace& workspace) const final {
    workspace.share_out(task_count(), [&](int64_t task, Worker& worker) { run_task(workspace.bases, task, worker); });
  }
};

using LayerPtr = std::shared_ptr<const Layer>;

/// Cuts a length into the fewest equal parts that are no longer than a limit. The last may be shorter.
struct Split {
  int64_t length = 0, size = 1, parts = 0;

  Split() = default;
  Split(int64_t whole, int64_t limit) : length(whole) {
    const auto divided = [&](int64_t by) { return by < 1 ? whole : (whole + by - 1) / by; };
    size = std::max<int64_t>(divided(divided(limit)), 1);
    parts = divided(size);
  }
  /// Every part but the last has exactly `size`, unless the whole is shorter.
  static Split exactly(int64_t whole, int64_t size) {
    Split split;
    split.length = whole;
    split.size = std::min(size, whole);
    split.parts = (whole + size - 1) / size;
    return split;
  }

  int64_t first(int64_t part) const { return part * size; }
  int64_t count(int64_t part) const { return std::min(size, length - first(part)); }
};

}  // namespace kiln::cpu
