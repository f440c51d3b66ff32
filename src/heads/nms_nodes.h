#pragma once

#include "edit/editor.h"
#include "kiln/engine_types.h"

// NMS as ONNX nodes, in each of its forms.
namespace kiln::heads {

using namespace edit;
using edit::Node;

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
  std::string angles{};  ///< [batch, boxes, 1], for rotated boxes, which are centre and size
  bool needs_rows = false;
};

/// As EfficientNMS_TRT gives them, except that unused rows may have any class.
struct Detections {
  std::string count;    ///< int32 [batch, 1]
  std::string boxes;    ///< [batch, max_detections, 4], as corners; rotated ones stay centre and size
  std::string scores;   ///< [batch, max_detections]
  std::string classes;  ///< int32 [batch, max_detections]
  std::string rows{};   ///< where they are needed: integers [batch, max_detections], of the boxes that were kept
};

struct NmsTarget {
  NmsForm form = NmsForm::efficient;
  bool has_dynamic_plugin = true;  ///< BatchedNMSDynamic_TRT, which came with TensorRT 7.2
  bool is_for_kiln = false;        ///< Kiln's own node, in place of any form
};

/// Throws Error where the form cannot do what is asked.
Detections add_nms(Editor& editor, const Suppression& nms, NmsTarget target);

/// Those `rows` of a table [batch, boxes, `columns`].
std::string pick_rows(Editor& editor, const std::string& table, const std::string& rows, int64_t columns);

}  // namespace kiln::heads
