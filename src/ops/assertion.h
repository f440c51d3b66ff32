#pragma once

#include "ops/heads/operand.h"

namespace kiln {

/// Fails the inference unless its boolean scalar is true. It gives an int32 0, which must reach an output.
struct Assertion {
  std::string fault;
  KILN_TASK_OP(Assertion);
};

}  // namespace kiln
