#pragma once

#include <vector>

#include "heads/feed.h"
#include "ops/heads/operand.h"

namespace kiln::vision {

/// The edges that a picture's masks have. `results` are the outputs of a result graph.
int64_t mask_edge_count(Operands results, int64_t picture);

/// A picture's objects, in its frame's pixels. Throws Error where the values cannot be what the head says they are.
std::vector<Detection> read_results(const heads::HeadSpec& spec, Operands results, int64_t picture,
                                    const heads::Placement& placement);

}  // namespace kiln::vision
