#pragma once

#include <gtest/gtest.h>

#include <string>

#include "cuda/backend.h"
#include "graph/graph.h"

#define KILN_NEEDS_NVRTC() \
  if (const std::string missing = cuda_compiler_unavailable_reason(); !missing.empty()) GTEST_SKIP() << missing

#define KILN_NEEDS_GPU() \
  if (const std::string missing = ::kiln::cuda_unavailable_reason(); !missing.empty()) GTEST_SKIP() << missing

namespace kiln::test {

struct CandidateCheck {
  bool half = true;
  bool dynamic = false;
  int candidates = 4;  ///< of each step, spread over all that are offered; $KILN_TEST_BREADTH multiplies it
  std::string named;   ///< what their names must contain
  size_t chains = 0;   ///< if not 0, it checks the chains in place of the steps, and needs one of that many layers
};

/// Takes candidates of each step of the graph's plan through selftest::CandidateChecker. Returns their number.
size_t check_every_candidate(const Graph& graph, const CandidateCheck& check);

}  // namespace kiln::test
