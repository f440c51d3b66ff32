#pragma once

#include <vector>

#include "cuda/shared_state.h"
#include "cuda/task.h"
#include "plan/backend.h"

namespace kiln::cuda {

/// Merges tasks where a tactic claims the group and it beats its parts, sets each one's `chosen`, and adds its kernels
/// to `shared`. With a device and some effort, what the cost model likes is timed; else the choices are those of the
/// nearest shape, or the model's. A layer's notes say why it was not merged with the one before.
void fuse_and_tune(std::vector<Task>& tasks, const CompileOptions& options, SharedState& shared);

}  // namespace kiln::cuda
