#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kiln/engine_types.h"

namespace kiln::selftest {

/// A tactic's name without its configuration: "stem mma" for "stem mma 4x32 ahead".
std::string family_of(std::string_view tactic);

struct FamilyResult {
  std::string family;
  std::vector<std::string> precisions;
  int kernels = 0;
  std::vector<std::string> faults;  ///< each names its tactic and layer
};

/// Holds up to `count` kernels of every family and precision that GPU `ordinal` can run to the reference evaluator.
std::vector<FamilyResult> check_kernels(int ordinal, int count, const ProgressCallback& progress);

/// The GPU, its driver and the compiler, in a line. Throws Error, saying what is missing.
std::string describe_machine(int ordinal);

}  // namespace kiln::selftest
