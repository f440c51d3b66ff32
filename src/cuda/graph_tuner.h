#pragma once

#include <vector>

#include "cuda/shared_state.h"
#include "cuda/task.h"

namespace kiln::cuda {

/// A kernel that is timed alone finds its code and its inputs in the caches, and no other kernel in its way. So close
/// calls are tried again in the whole inference: a chain against its parts, and a choice against its runners-up.
/// `tasks` must have been timed.
void tune_in_graph(std::vector<Task>& tasks, SharedState& shared, int effort);

}  // namespace kiln::cuda
