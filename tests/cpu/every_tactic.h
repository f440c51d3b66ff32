#pragma once

#include <set>
#include <string>

#include "graph/graph.h"
#include "plan/plan.h"
#include "support/close.h"

namespace kiln::test {

Plan cpu_plan(const Graph& graph);
/// With weights that a bfloat16 holds, so that the reference evaluator multiplies the same numbers.
Plan bfloat16_plan(const Graph& graph);

/// Expects each step to match the reference evaluator, with every choice on every instruction set of this processor.
/// Each buffer ends at a page that may not be touched, and the elements that a step does not own must stay as they are.
/// Returns the words of the tactics that ran.
std::set<std::string> check_every_tactic(const Plan& plan, Tensors inputs, double tolerance = float_tolerance);

/// Likewise for the chains that the plan's convolutions can form, whose inner buffers get no memory. Returns the length
/// of the longest.
size_t check_chains(const Plan& plan, Tensors inputs, double tolerance = float_tolerance);

}  // namespace kiln::test
