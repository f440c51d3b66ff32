#pragma once

#include "edit/editor.h"

namespace kiln::heads {

using namespace edit;
using edit::Node;

/// The output of a YOLO network that still needs NMS.
struct YoloHead {
  enum class Kind { yolov5, yolov8, yolox };

  Kind kind = Kind::yolov5;
  std::string output;
  bool box_per_column = false;
  int64_t values = 0;            ///< for each box
  int64_t masks = 0;             ///< a segmenter's coefficients, which end those values
  std::vector<int64_t> strides;  ///< of the grids, where each cell has one box

  int64_t first_score() const { return kind == Kind::yolov8 ? 4 : 5; }
  /// The values between the box and the masks.
  int64_t score_count() const { return values - first_score() - masks; }
};

/// `kind` is "auto" or names the head. Throws Error, asking for the head, where shapes and metadata do not settle it.
YoloHead recognise_head(const ModelIndex& model, const std::string& kind);

/// The length of the list of class names in the metadata; 0 where there is none.
int64_t class_name_count(const onnx::Model& model);

struct DecodedHead {
  std::string boxes;   ///< [batch, boxes, 4]: centre and size, in pixels
  std::string scores;  ///< [batch, boxes, classes]
  int64_t classes = 0;
};

DecodedHead decode(Editor& editor, const YoloHead& head);

}  // namespace kiln::heads
