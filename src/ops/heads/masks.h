#pragma once

#include "ops/heads/operand.h"

namespace kiln {

/// The kept objects' masks at their frames' own sizes: where a map, enlarged bilinearly, lies above a level.
///
/// Along a column of the frame such a map is linear from one of its rows to the next. So a mask's edges are found from
/// the map's rows alone, and the work and the result grow with an object's outline, not with its area.
///
/// Inputs: the frames, as for Letterbox; the count, boxes and rows of DetectionNms; float32 maps [B, M, h, w], which
/// cover the model's input; and perhaps coefficients [B, N, M]. With coefficients an object's map is their sum of the
/// prototypes, cut to its box. Without, it is the map of its row.
/// Outputs: int32 spans [B, K, strips, 2], and uint32 edges [B, `capacity`]. An edge is x * height + y of a pixel at
/// which a column enters or leaves a mask. A kept object's edges are, in rising order, those of its strips' spans, each
/// a start and a count. Edges past the capacity are counted, but not written.
struct Masks {
  /// The most columns of a map that one strip spans, but for those at its two sides.
  static constexpr int strip_cells = 13;

  int input_width = 0, input_height = 0;
  float level = 0;
  int64_t capacity = 0;

  enum Input { frames, count, boxes, rows, maps, coefficients };
  KILN_TASK_OP(Masks);
};

}  // namespace kiln
