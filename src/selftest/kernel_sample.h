#pragma once

#include <deque>
#include <set>
#include <string>
#include <vector>

#include "cuda/task.h"
#include "selftest/problems.h"

namespace kiln::selftest {

/// Some candidates of every family and precision that a GPU can run: those that its builds are offered, and those that
/// are meant for other GPUs but need no instruction that it lacks.
class KernelSample {
 public:
  struct Entry {
    const cuda::Task* task;
    cuda::Implementation implementation;
  };
  /// A problem, planned in halves or in floats.
  struct Planned {
    const Problem* problem;
    Plan plan;
    std::vector<Entry> entries;
  };

  /// Takes up to `count` of a family for each precision and operator, alone and fused, from different layers; and any
  /// further one that brings in another kernel file. `problems` must outlive it.
  KernelSample(const cuda::Gpu& gpu, const std::vector<Problem>& problems, size_t count);
  KernelSample(const KernelSample&) = delete;
  KernelSample& operator=(const KernelSample&) = delete;

  const std::deque<Planned>& plans() const { return plans_; }

 private:
  /// Adds the families that are new with this GPU.
  void add_families(const cuda::Gpu& gpu, size_t count);
  /// Returns whether it includes a kernel file that none before did.
  bool note_files(const cuda::Implementation& implementation);

  std::vector<cuda::Gpu> gpus_;
  std::deque<Planned> plans_;
  std::deque<cuda::Task> tasks_;
  std::vector<std::string> known_;
  std::set<std::string> includes_;
};

}  // namespace kiln::selftest
