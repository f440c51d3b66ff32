#pragma once

#include <chrono>
#include <memory>

#include "cli/trtexec/timing.h"

namespace kiln::cli::trtexec {

/// One of --streams: a context with its buffers, that runs and times query after query.
class Lane {
 public:
  using Clock = std::chrono::steady_clock;

  virtual ~Lane() = default;
  /// Times count from `origin` from now on. No query may be under way.
  virtual void start(Clock::time_point origin) = 0;
  /// Starts a query, and adds to `ended` any that it had to wait for.
  virtual void submit(std::vector<Query>& ended) = 0;
  virtual void drain(std::vector<Query>& /*ended*/) {}
};

std::unique_ptr<Lane> make_lane(const Engine& engine, const std::vector<Tensor>& inputs, const TimingOptions& options);

}  // namespace kiln::cli::trtexec
