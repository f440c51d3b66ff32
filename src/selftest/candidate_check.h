#pragma once

#include <string>
#include <vector>

#include "cuda/constant_store.h"
#include "cuda/kernel_store.h"
#include "cuda/task.h"
#include "plan/backend.h"

namespace kiln::selftest {

/// The CUDA backend's, but with the rewrites that it keeps for large pictures applied to small ones too.
PlanTraits checked_traits(bool half, bool dynamic);

/// Every step alone, and every group that a tactic claims and that merging pairs can reach.
std::vector<cuda::Task> claimed_tasks(const cuda::StepContext& context);

/// Every buffer of a plan in one block, with poison between them and wherever nothing was put.
struct MemoryImage {
  MemoryImage(const Plan& plan, Tensors inputs);

  void* base(BufferId id) { return &bytes[offsets[id]]; }

  std::vector<int64_t> offsets;
  std::string bytes;
};

/// Holds the candidates for a plan's tasks to the reference evaluator. The device must be current.
class CandidateChecker {
 public:
  CandidateChecker(const cuda::Device& device, cuda::Stream stream, const cuda::Kernels& kernels, const Plan& plan,
                   Tensors inputs);

  /// Runs it twice. Its results must be the reference's, the same both times, and every other byte in and around its
  /// buffers must stay as it was. Returns what went wrong, or else nothing.
  std::string fault(const cuda::Task& task, const cuda::Implementation& implementation);

 private:
  std::string run(const cuda::Implementation& implementation, const MemoryImage& before, bool overlap, bool backward);

  const cuda::Device& device_;
  const cuda::Kernels& kernels_;
  cuda::Stream stream_;
  cuda::ConstantStore store_;
  MemoryImage start_, finished_;
};

}  // namespace kiln::selftest
