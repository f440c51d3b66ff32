#pragma once

#include "ops/heads/operand.h"

namespace kiln {

/// Of booleans [N]. Outputs: the int32 positions [N] of the true ones, rising and followed by zeros, and their int32
/// count [1].
struct NonZero {
  KILN_TASK_OP(NonZero);
};

}  // namespace kiln
