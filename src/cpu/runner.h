#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "cpu/layer.h"
#include "plan/arena.h"
#include "plan/backend.h"

namespace kiln::cpu {

/// Threads, and the memory that layers work in. The memory only grows.
class Resources {
 public:
  explicit Resources(int threads);

  /// Valid until the next call. Layers run in it under a KernelFloatMode.
  Workspace prepare(const Plan& plan, const Arena& arena, std::span<const void* const> inputs,
                    std::span<void* const> outputs, int64_t scratch_bytes);

 private:
  struct Memory {
    std::shared_ptr<char> data;
    int64_t bytes = -1;

    char* at_least(int64_t wanted);
  };

  std::unique_ptr<ThreadPool> pool_;
  std::vector<Worker> workers_;
  std::vector<void*> bases_;
  Memory arena_, scratch_;
};

template <class Work>
double milliseconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

std::unique_ptr<Runner> make_runner(int threads);

}  // namespace kiln::cpu
