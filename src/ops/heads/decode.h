#pragma once

#include <limits>

#include "ops/heads/operand.h"

namespace kiln {

/// Turns the columns of a detector's head into candidates for DetectionNms.
///
/// Inputs, float32: scores [B, N, C] and boxes [B, N, 4]; then, each where its flag is set, objectness [B, N], class
/// numbers [B, N] (C is then 1), angles [B, N], each row's grid cell as x, y and stride [N, 3], and uint8 [classes],
/// which is 0 for the classes to drop.
/// Outputs: boxes [B, N, 1, 4] as corners, or with angles [B, N, 1, 5] as centre, size and angle; then either scores
/// [B, N, 1] and int32 classes [B, N], or for `every_class` scores [B, N, C]. Where a score is `dropped`, nothing else
/// need be set.
struct Decode {
  static constexpr float dropped = -1;
  /// The score of a row whose values cannot be what they are taken for. It outranks all others, so that it is seen.
  static constexpr float misread = std::numeric_limits<float>::infinity();
  /// Quantization can carry a probability a little past its bounds.
  static constexpr float least_probability = -0.1F, most_probability = 1.1F;
  static constexpr float most_classes = 1 << 24;

  float threshold = 0;  ///< the score to exceed
  bool centred = false;
  bool every_class = false;    ///< whether a box counts for each class, or for its best only
  bool drops_repeats = false;  ///< whether to drop a row that has the very box of an earlier one
  bool has_objectness = false, has_labels = false, has_angles = false, has_cells = false, has_filter = false;

  enum Input { scores, boxes, objectness, labels, angles, cells, filter, input_kinds };
  /// Its place among the inputs, or -1.
  int place_of(Input input) const;

  KILN_TASK_OP(Decode);
};

}  // namespace kiln
