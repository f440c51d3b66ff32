#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kiln/engine_types.h"
#include "synthetic/networks.h"

namespace kiln::selftest {

struct BenchmarkOptions {
  int ordinal = 0;
  int effort = 1;
  int64_t side = 0;  ///< of the pictures; 0 for the network's own
  ProgressCallback progress;
};

struct BenchmarkRow {
  int64_t side = 0;
  bool fits = true;   ///< in the GPU's memory
  std::string fault;  ///< why it failed, or else nothing
  double milliseconds = 0, build_seconds = 0;
  double error = 0;  ///< the larger of the first and the last picture's, against the CPU's result in FP32
  std::vector<LayerInfo> layers;
};

/// Builds the network in FP16, checks its output, and times it with the input on the GPU.
BenchmarkRow run_benchmark(const synthetic::Network& network, int64_t batch, const BenchmarkOptions& options);

}  // namespace kiln::selftest
