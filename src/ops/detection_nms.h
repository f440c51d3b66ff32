#pragma once

#include "graph/op.h"

namespace kiln {

/// Non-maximum suppression with outputs of a fixed size: the core of TensorRT's NMS plugins.
///
/// Inputs: float32 boxes [B, N, 1 or C, 4] as two corners in either order, and scores [B, N, C]. Where C is 1, int32
/// classes [B, N] may follow. Boxes of five values are rotated: centre, size and angle. Outputs: int32 count [B, 1];
/// float32 boxes [B, K, 4 or 5], as they came in; float32 scores [B, K]; int32 classes and rows [B, K]. Candidates are
/// ranked by falling score, then rising column, then rising row. Unused rows are 0, but for their class.
struct DetectionNms {
  /// The overlap of rotated boxes. With the first, as in Ultralytics, one that was suppressed still suppresses others.
  enum class Rotation { fast_prob_iou, prob_iou, iou };

  int64_t max_detections = 100;  ///< K
  int64_t max_candidates = 5000;
  bool limit_each_class = false;  ///< whether `max_candidates` counts within a class, or over the whole picture
  float score_threshold = 0;
  float iou_threshold = 0;
  bool inclusive = true;  ///< whether a score or an overlap that equals its threshold reaches it
  int64_t background_class = -1;
  bool class_agnostic = false;
  float area_margin = 0;          ///< added to each side of a box
  float intersection_margin = 0;  ///< added to each side of an intersection; boxes that lie apart meet in sides of 0
  int32_t unused_class = 0;
  Rotation rotation = Rotation::fast_prob_iou;
  bool reads_threshold =
      false;  ///< whether, for upright boxes, the last input is a scalar that replaces `iou_threshold`

  enum Output { count, boxes, scores, classes, rows, output_count };
  bool has_labels(size_t input_count) const { return input_count > (reads_threshold ? 3 : 2); }
  bool suppresses() const { return inclusive || reads_threshold || iou_threshold < 1; }
  KILN_OP(DetectionNms);
};

}  // namespace kiln
