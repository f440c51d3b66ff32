#pragma once

#include <string>
#include <string_view>

#include "heads/thresholds.h"
#include "onnx/model.h"

namespace kiln::heads {

/// What a model's nodes show, where its names and shapes leave a doubt. An engine stores it, as it may lack the nodes.
struct GraphEvidence {
  bool is_known = false;

  // At the picture's end.
  bool has_convolutions = false;
  bool divides_by_255 = false;  ///< or does other arithmetic that suits levels up to 255
  bool normalises = false;      ///< does any arithmetic with constants ahead of its first convolution
  bool embeds_patches = false;  ///< as a vision transformer does
  float first_filter_norm = 0;  ///< the median, with batch normalization folded in; 0 where unknown

  bool samples_grids = false;  ///< as deformable attention does
  bool has_group_norm = false;

  // At the outputs' end.
  bool leaves_boxes_undecoded = false;  ///< the first output is only what convolutions gave
  bool has_plain_boxes = false;         ///< an output is the sigmoid of a linear layer, with no reference points
  bool ends_in_softmax = false, ends_in_sigmoid = false;
  float output_step = 0;  ///< the coarsest, of the outputs that are quantized
  int class_count = 0;    ///< where an output has class numbers, as the best scores' places modulo this
  bool has_nms = false;
  int single_picture_nms_count = 0;
  Thresholds built_in;

  static GraphEvidence of(const onnx::Model& model);

  /// "name=number" for each member that is set. parse() passes over names that it does not know.
  std::string text() const;
  static GraphEvidence parse(std::string_view text);
};

}  // namespace kiln::heads
