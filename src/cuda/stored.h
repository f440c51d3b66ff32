#pragma once

#include <map>
#include <string>
#include <vector>

#include "cuda/choices.h"
#include "cuda/gpu.h"
#include "cuda/program.h"
#include "cuda/runtime/compiler.h"

namespace kiln::cuda {

/// The CUDA plans of an engine file. docs/engine-format.md has the layout, which every later release must read.
struct StoredPlans {
  CodeTarget target;
  Gpu gpu;
  std::map<Digest, Blob> kernels, constants;
  Choices choices;
  std::vector<Program> programs;
  uint32_t version = 0;  ///< of the data that it was read from
};

std::string write_plans(StoredPlans plans);
/// Throws Error for damaged data and for a later version. The result refers to `saved`.
StoredPlans read_plans(const Blob& saved);

}  // namespace kiln::cuda
