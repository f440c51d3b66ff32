#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <span>
#include <vector>

#include "cpu/layer.h"

// Runs layers with no barrier between them. A thread that finds no task left in a layer goes on to any layer whose
// inputs are ready, so branches run side by side, and fill each other's gaps.
namespace kiln::cpu {

/// A layer's tasks, or one task of several layers in a row that are too small to share out.
struct Job {
  size_t first = 0, end = 0;  ///< layers
  int64_t tasks = 0;          ///< 0 for a layer that is no ParallelLayer, and has the threads to itself
  std::vector<int> follows;   ///< earlier jobs
};

/// `follows` has the earlier layers that each must wait for.
std::vector<Job> make_jobs(std::span<const LayerPtr> layers, std::span<const std::vector<int>> follows);

/// The layer that threw, and what.
struct LayerFault {
  size_t layer = 0;
  std::exception_ptr error;
};

/// The state of one inference at a time. It allocates only for more jobs than it has met.
class Scheduler {
 public:
  Scheduler();
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  /// After a fault the tasks not yet begun are skipped.
  LayerFault run(std::span<const Job> jobs, std::span<const LayerPtr> layers, const Workspace& workspace);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace kiln::cpu
