#pragma once

#include <vector>

#include "cuda/autotuner.h"

namespace kiln::cuda {

/// Puts chains in the place of those runs of tasks that they beat, by the times that the tasks were chosen at.
void chain_by_time(std::vector<Task>& tasks, Autotuner& autotuner, int effort);
/// The same where nothing is timed: by the verdicts at the nearest shape or, for an engine's first plan, by cost.
void chain_untimed(std::vector<Task>& tasks, const Choices& choices, bool is_first);
/// Lets other shapes have the same chains.
void record_chains(const std::vector<Task>& tasks, Choices& choices);

}  // namespace kiln::cuda
