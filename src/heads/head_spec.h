#pragma once

#include <string>
#include <vector>

#include "heads/model_inputs.h"
#include "heads/thresholds.h"

namespace kiln::heads {

/// Some columns of an output, which is seen as a table with a row for each box.
struct Columns {
  int output = -1;
  int64_t first = 0, count = 1;
  bool transposed = false;  ///< whether the output has a column for each box

  explicit operator bool() const { return output >= 0; }
};

enum class BoxCoding {
  corners,
  centred,  ///< centre and size
  grid,     ///< centred, as an offset from the row's grid cell and the logarithm of the size, in strides
};

enum class BoxUnits {
  input_pixels,  ///< or fractions, where every box of a picture lies within two pixels of the corner
  fractions,
  frame_pixels,  ///< as a further input gave them; the input's pixels where the model has no such input
};

enum class ScoreRule { probabilities, sigmoid, softmax, softmax_with_background };

enum class Selection {
  nms,
  final_rows,       ///< only a threshold remains
  final_nms_pairs,  ///< likewise, but NMS has given a box a row for each class that scores enough
  top_pairs,        ///< the best pairs of a row and a class, without NMS
};

/// How to feed a model with frames and read its outputs. It holds for every batch and size that the model takes.
struct HeadSpec {
  ModelInputs inputs;
  /// All set, but for `resize_to`, and the counts and labels that nothing tells.
  DetectorTraits traits;
  int stride = 1;  ///< what the input's sides are multiples of, where they vary

  bool is_flat = false;  ///< whether the tables have no batch axis
  Columns boxes, scores, objectness, labels;
  Columns picture;        ///< the picture of the batch that each row belongs to
  Columns extras;         ///< mask coefficients, key points or an angle, by the task
  int count_output = -1;  ///< has each picture's number of rows
  int maps_output = -1;   ///< has the prototypes for the coefficients, or else a mask for each row
  BoxCoding coding = BoxCoding::corners;
  BoxUnits units = BoxUnits::input_pixels;
  ScoreRule score_rule = ScoreRule::probabilities;
  Selection selection = Selection::nms;
  float mask_level = 0;

  bool has_own_nms = false;  ///< or may have, where the graph is not known
  Thresholds built_in;
  int most_pictures = INT32_MAX;  ///< that the model's own NMS serves

  /// For messages: what the outputs hold beyond all this, and the other heads that they could be.
  std::vector<std::string> unread, other_heads;

  Task task() const { return traits.task.value(); }
};

}  // namespace kiln::heads
