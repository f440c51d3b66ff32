#pragma once

#include "heads/yolo_head.h"
#include "kiln/engine_types.h"

namespace kiln::heads {

constexpr std::string_view efficient_plugin = "EfficientNMS_TRT";
constexpr std::string_view static_batched_plugin = "BatchedNMS_TRT";
constexpr std::string_view dynamic_batched_plugin = "BatchedNMSDynamic_TRT";
/// The most candidates that BatchedNMS takes from a class.
constexpr int64_t most_top_k = 4096;

/// Nothing for a node that is no NMS plugin.
std::optional<NmsForm> plugin_form(const Node& node);
bool has_nms_plugin(const onnx::Model& model);

/// Non-maximum suppression, in any form.
struct Suppression {
  std::string boxes;   ///< [batch, boxes, 4]; with `has_class_axis`, [batch, boxes, 1 or classes, 4]
  std::string scores;  ///< [batch, boxes, classes]
  DataType type = DataType::float32;
  int64_t classes = 0;
  bool has_class_axis = false;
  bool shares_boxes = true;
  bool is_centre_and_size = false;
  float score_threshold = 0, iou_threshold = 0;
  int64_t max_detections = 0;
  int64_t background_class = -1;
  bool class_agnostic = false;
};

/// As EfficientNMS_TRT gives them, except that unused rows may have any class.
struct Detections {
  std::string count;    ///< int32 [batch, 1]
  std::string boxes;    ///< [batch, max_detections, 4], as corners
  std::string scores;   ///< [batch, max_detections]
  std::string classes;  ///< int32 [batch, max_detections]
};

struct NmsTarget {
  NmsForm form = NmsForm::efficient;
  bool has_dynamic_plugin = true;  ///< BatchedNMSDynamic_TRT, which came with TensorRT 7.2
};

/// Throws Error where the form cannot do what is asked.
Detections add_nms(Editor& editor, const Suppression& nms, NmsTarget target);

/// Ends a bare YOLO head in NMS, whose four outputs replace the model's own.
void append_nms(Editor& editor, const NmsOptions& options, NmsTarget target);

/// The same with EfficientNMS_TRT, for a build at `shapes`.
/// Throws Error, asking for the head, where shapes and metadata do not settle it.
void append_nms(onnx::Model& model, const std::map<std::string, Shape>& shapes, const NmsOptions& options);

}  // namespace kiln::heads
