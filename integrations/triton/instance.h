#pragma once

#include <span>

#include "common/executor.h"
#include "triton/abi.h"

namespace kiln::triton {

/// Serves the batches that the server hands it, one at a time.
class Instance {
 public:
  Instance(ServerInstance* instance, adapter::Engine engine, int64_t max_batch);

  /// Answers and releases every request. One that is at fault fails alone.
  void serve(std::span<Request* const> requests) noexcept;

 private:
  struct Job;

  void read(Job& job) const;
  bool can_join(std::span<Job* const> batch, const Job& job) const;
  void run(std::span<Job* const> batch);
  void infer(std::span<Job* const> batch);
  adapter::Span place(Job& job, const adapter::Port& output, const adapter::Shape& shape, size_t bytes) const;
  void answer(Job& job) const noexcept;

  ServerInstance* instance_;
  adapter::Engine engine_;
  int64_t max_batch_;
  adapter::Executor executor_;
};

}  // namespace kiln::triton
