#pragma once

#include <vector>

#include "cuda/autotuner.h"

namespace kiln::cuda {

/// Puts chains in the place of those runs of tasks that they beat, by the times that the tasks were chosen at.
void chain_by_time(std::vector<Task>& tasks, Autotuner& autotuner, Choices& choices, int effort);
/// The same where nothing is timed: by the verdicts at the nearest shape or, for an engine's first plan, by cost.
void chain_untimed(std::vector<Task>& tasks, Choices& choices, bool is_first);

}  // namespace kiln::cuda
