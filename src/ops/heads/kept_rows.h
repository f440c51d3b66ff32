#pragma once

#include "ops/heads/operand.h"

namespace kiln {

/// Joins what DetectionNms kept into one table. It writes only the rows in use, so the table may lie in host memory.
///
/// Inputs: the five outputs of DetectionNms, and perhaps further float32 columns [B, N, E] of every box.
/// Outputs: int32 counts [B], and float32 [B, K, `first_extra` + E].
struct KeptRows {
  /// A box has four columns, and a rotated one five.
  enum Column { score = 5, label = 6, first_extra = 7 };

  KILN_TASK_OP(KeptRows);
};

}  // namespace kiln
