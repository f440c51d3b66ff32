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
  bool overlaps = false;  ///< whether a query is queued before the last has ended
  bool spins = false;
  double idle_ms = 0;
  int runs_per_average = 0;
  std::vector<double> percentiles;

  explicit TimingOptions(const Flags& flags);
};

/// In milliseconds from the end of the warm-up.
struct Span {
  double start = 0, end = 0;

  double ms() const { return end - start; }
};

/// One inference. A copy that is not made has an empty span.
struct Query {
  Span enqueue, to_device, compute, to_host;

  double latency() const { return to_device.ms() + compute.ms() + to_host.ms(); }
  /// With the waits between those three.
  double end_to_end() const { return to_host.end - to_device.start; }
};

/// The queries of all streams, by their start.
std::vector<Query> time_queries(const Engine& engine, const std::vector<Tensor>& inputs, const TimingOptions& options);

double sum_of_times(const std::vector<double>& times);

/// For --timeDeserialize.
void time_loading(const Engine& engine);

void log_summary(const std::vector<Query>& queries, const TimingOptions& options);

}  // namespace kiln::cli::trtexec
