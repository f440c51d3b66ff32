#pragma once

#include "cli/trtexec/flags.h"
#include "kiln/engine.h"

namespace kiln::cli::trtexec {

struct TimingOptions {
  double warm_up_ms = 0;
  double duration_ms = 0;  ///< infinite for a run without end
  int iterations = 0;
  int streams = 0;
  bool counts_transfers = false;
  int runs_per_average = 0;
  std::vector<double> percentiles;

  explicit TimingOptions(const Flags& flags);
};

/// One inference, in milliseconds.
struct Query {
  double start = 0;  ///< from the end of the warm-up
  double to_device = 0, compute = 0, to_host = 0;

  double latency() const { return to_device + compute + to_host; }
};

/// The queries of all streams, by their start.
std::vector<Query> time_queries(const Engine& engine, const std::vector<Tensor>& inputs, const TimingOptions& options);

void log_summary(const std::vector<Query>& queries, const TimingOptions& options);

}  // namespace kiln::cli::trtexec
