#pragma once

#include <span>
#include <vector>

#include "plan/groups.h"

namespace kiln {

/// A buffer that takes the memory of another, element for element.
struct Overwrite {
  BufferId result = -1, operand = -1;
};

/// The convolutions' results that may overwrite their residual, in the groups' order. A residual stream then stays at
/// one place in the cache. It is for kernels that read an element of an operand before they write that of the result.
std::vector<Overwrite> residuals_in_place(const Plan& plan, std::span<const Group> groups);

}  // namespace kiln
