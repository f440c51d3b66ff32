#include "heads/forms.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "heads/grids.h"

namespace kiln::heads {
namespace {

using enum Column;

constexpr int64_t scored_box_columns = 6;  // a box, a score and a class

bool always(const Match& /*match*/) { return true; }
bool by_names(const Match& match) { return match.has_names; }

bool fills_grids(const Match& match) { return !grids_with(match.rows, match.model.inputs.size).empty(); }
bool has_anchors(const Match& match) { return fills_grids_with_anchors(match.rows, match.model.inputs.size); }
bool rows_vary(const Match& match) { return match.model.outputs[match.spec.boxes.output].varies; }
bool is_integer(const Match& match, int output) { return !is_float(match.model.outputs[output].type); }

/// Whether the model names `more` classes than the match gives it.
bool matches_names(const Match& match, int64_t more = 0) {
  return !match.model.names.empty() && std::ssize(match.model.names) == match.spec.scores.count + more;
}

bool is_ultralytics_rtdetr(const Match& match) {
  const ModelFacts& model = match.model;
  return model.mentions("head", "rtdetr") || model.mentions("description", "rt-detr") ||
         model.mentions("description", "rtdetr");
}

/// Six columns are also a box and the scores of two classes.
bool ends_in_class_numbers(const Match& match) {
  if (!match.model.names.empty() && match.model.names.size() != 2) return true;
  return std::ranges::all_of(match.probed(match.spec.labels), [](float value) { return value == std::floor(value); });
}

/// A raw table has many more boxes than values for each.
bool is_tall(const Match& match) { return match.columns <= match.rows || rows_vary(match); }

/// Whether a row has no room for masks or key points.
bool is_narrow(const Match& match) { return match.columns <= scored_box_columns + 1; }

bool has_final_rows(const Match& match) {
  const ModelFacts& model = match.model;
  if (model.is_exported_as_final()) return true;
  if (!match.spec.unread.empty()) return false;
  if (rows_vary(match) || model.graph.has_nms) return true;
  return !match.spec.is_flat && (is_narrow(match) || is_tall(match)) && !fills_grids(match) && !has_anchors(match) &&
         (model.metadata.contains("task") || match.spec.maps_output >= 0);
}

bool may_be_final(const Match& match) {
  if (is_tall(match)) return true;
  return match.spec.unread.empty() && (is_narrow(match) || grids_with(match.columns, match.model.inputs.size).empty());
}

bool has_several_rows(const Match& match) { return !match.spec.is_flat || match.rows > 1 || rows_vary(match); }

bool may_be_yolov8(const Match& match) {
  return has_several_rows(match) && !has_anchors(match) && (match.spec.boxes.transposed || !matches_names(match, -1));
}

bool is_yolov8(const Match& match) {
  if (match.spec.is_flat) return false;
  if (!match.spec.boxes.transposed)
    return match.columns != scored_box_columns && fills_grids(match) && matches_names(match);
  return (fills_grids(match) && is_tall(match)) || (matches_names(match) && match.rows != scored_box_columns);
}

bool may_have_objectness(const Match& match) {
  return has_several_rows(match) && (has_anchors(match) || !matches_names(match, 1));
}
bool may_be_yolox(const Match& match) { return fills_grids(match) && may_have_objectness(match); }

/// YOLOX's boxes are small offsets from their cells.
bool is_yolox(const Match& match) {
  if (match.spec.is_flat) return false;
  if (match.model.graph.leaves_boxes_undecoded) return true;
  if (match.columns == scored_box_columns || (match.model.graph.is_known && match.model.graph.has_convolutions))
    return false;
  float least = 0, most = 0;
  for (int column = 0; column < 4; ++column) {
    for (const float value : match.probed(match.spec.boxes, column)) {
      least = std::min(least, value);
      if (column < 2) most = std::max(most, value);
    }
  }
  const Size input = match.model.inputs.size;
  return (least < 0 || most > 1) && 2 * most <= static_cast<float>(std::max(input.width, input.height));
}

bool is_yolov5(const Match& match) {
  if (match.spec.is_flat) return false;
  if (match.columns == scored_box_columns) return has_anchors(match) && matches_names(match);
  if (!fills_grids(match)) return has_anchors(match) || matches_names(match);
  // YOLOv6 has a row for each cell, as YOLOX does, but its objectness is always 1.
  return !match.model.graph.leaves_boxes_undecoded &&
         std::ranges::all_of(match.probed(match.spec.objectness), [](float value) { return value == 1; });
}

bool is_only_a_pair(const Match& match) { return match.model.outputs.size() == 2; }
bool takes_bytes(const Match& match) { return match.model.inputs.type == DataType::uint8; }
bool takes_frame_size(const Match& match) { return match.model.inputs.has(InputRole::frame_size); }
bool takes_scale_factor(const Match& match) { return match.model.inputs.has(InputRole::scale_factor); }

bool is_paddle_rows(const Match& match) {
  return takes_scale_factor(match) || is_integer(match, match.spec.count_output);
}
bool is_flat_yolo_nas(const Match& match) { return match.has_names || (rows_vary(match) && takes_bytes(match)); }
bool is_raw_yolo_nas(const Match& match) { return is_only_a_pair(match) && takes_bytes(match) && fills_grids(match); }
bool has_integer_labels(const Match& match) { return match.has_names || is_integer(match, match.spec.labels.output); }

/// After a softmax, one class is the background, and nothing says which.
bool is_plain_pair(const Match& match) {
  const GraphEvidence& graph = match.model.graph;
  return is_only_a_pair(match) && graph.is_known && !graph.ends_in_softmax && (match.has_names || fills_grids(match)) &&
         !match.model.outputs[match.spec.scores.output].name.ends_with("logits") &&
         (graph.ends_in_sigmoid || !graph.has_convolutions || fills_grids(match));
}

bool is_softmax_detr(const Match& match) {
  if (!match.has_names) return false;
  const GraphEvidence& graph = match.model.graph;
  return match.model.names.empty() ? graph.has_plain_boxes && !graph.samples_grids : matches_names(match, -1);
}

bool is_sigmoid_detr(const Match& match) {
  return match.has_names && (match.model.names.empty() ? match.model.graph.samples_grids : matches_names(match));
}

bool is_classifier(const Match& match) {
  return match.model.outputs.size() == 1 || match.has_names || match.model.mentions("task", "classify");
}

constexpr UsualPreprocessing stretched{ResizeMode::stretch};

/// Those that the names or the number of their inputs and outputs tell.
std::vector<Form> forms_by_ports() {
  constexpr UsualPreprocessing paddle{ResizeMode::stretch, Levels::by_graph, Interpolation::cubic};
  constexpr UsualPreprocessing detr{ResizeMode::short_side, Levels::imagenet, Interpolation::linear_antialiased};
  const std::vector<Table> detr_tables{{"pred_boxes", {box}}, {"logits", {scores}}};
  const std::vector<Table> pair{{"boxes", {box}}, {"scores", {scores}}};
  const Table optional_masks{"masks", {masks}, true};
  return {
      {.head = Head::yolo_nas,
       .tables =
           {{"num_predictions", {count}}, {"pred_boxes", {box}}, {"pred_scores", {score}}, {"pred_classes", {label}}},
       .selection = Selection::final_nms_pairs,
       .is_certain = by_names},
      {.head = Head::nms_plugin,
       .tables = {{"num_dets", {count}},
                  {"boxes", {box}},
                  {"scores", {score}},
                  {"classes", {label}},
                  {"det_keypoints", {keypoints}, true},
                  {"det_coefficients", {coefficients}, true},
                  {"det_angles", {angle}, true}},
       .selection = Selection::final_nms_pairs,
       .is_certain = always},
      {.head = Head::deim,
       .tables = {{"labels", {label}}, {"boxes", {box}}, {"scores", {score}}},
       .units = BoxUnits::frame_pixels,
       .selection = Selection::final_rows,
       .preprocessing = {ResizeMode::stretch, Levels::by_backbone, Interpolation::linear_antialiased},
       .is_certain = takes_frame_size},
      {.head = Head::rf_detr,
       .tables = {{"dets", {box}}, {"labels", {scores}}, optional_masks},
       .coding = BoxCoding::centred,
       .units = BoxUnits::fractions,
       .score_rule = ScoreRule::sigmoid,
       .selection = Selection::top_pairs,
       .preprocessing = {ResizeMode::stretch, Levels::imagenet},
       .is_certain = by_names},
      {.head = Head::detr,
       .tables = detr_tables,
       .coding = BoxCoding::centred,
       .units = BoxUnits::fractions,
       .score_rule = ScoreRule::softmax_with_background,
       .selection = Selection::final_rows,
       .preprocessing = detr,
       .is_certain = is_softmax_detr,
       .is_possible = [](const Match& match) { return match.spec.scores.count > 1; }},
      {.head = Head::detr_sigmoid,
       .tables = detr_tables,
       .coding = BoxCoding::centred,
       .units = BoxUnits::fractions,
       .score_rule = ScoreRule::sigmoid,
       .selection = Selection::top_pairs,
       .preprocessing = detr,
       .is_certain = is_sigmoid_detr},
      {.head = Head::mmdeploy,
       .tables = {{"dets", {box, score}}, {"labels", {label}}, optional_masks},
       .selection = Selection::final_nms_pairs,
       .preprocessing = {ResizeMode::letterbox, Levels::by_graph},
       .is_certain = has_integer_labels},
      {.head = Head::paddle,
       .tables = {{"", {label, score, box}}, {"", {count}}},
       .batching = Batching::flat,
       .units = BoxUnits::frame_pixels,
       .selection = Selection::final_rows,
       .preprocessing = paddle,
       .is_certain = is_paddle_rows},
      {.head = Head::paddle,
       .tables = pair,
       .units = BoxUnits::frame_pixels,
       .preprocessing = paddle,
       .is_certain = takes_scale_factor},
      {.head = Head::paddle,
       .tables = {{"", {box, scores}}},
       .preprocessing = paddle,
       .is_certain = takes_scale_factor},
      {.head = Head::torchvision,
       .tables =
           {{"boxes", {box}}, {"labels", {label}}, {"scores", {score}}, {"", {masks}, true}, {"", {keypoints}, true}},
       .batching = Batching::flat,
       .selection = Selection::final_rows,
       .preprocessing = {ResizeMode::letterbox_top_left},
       .is_certain = has_integer_labels},
      {.head = Head::yolov4,
       .tables = {{"boxes", {box}}, {"confs", {scores}}},
       .preprocessing = stretched,
       .is_certain = by_names},
      {.head = Head::yolo_nas,
       .tables = {{"flat_predictions", {picture, box, score, label}}},
       .batching = Batching::flat,
       .selection = Selection::final_nms_pairs,
       .is_certain = is_flat_yolo_nas},
      {.head = Head::yolo_nas, .tables = pair, .is_certain = is_raw_yolo_nas},
      {.head = Head::boxes_scores, .tables = pair, .is_certain = is_plain_pair},
  };
}

/// Those of one table, which only its columns and the graph tell apart.
std::vector<Form> forms_by_columns() {
  return {
      {.head = Head::rtdetr,
       .tables = {{"", {box, score, label}}},
       .batching = Batching::either,
       .coding = BoxCoding::centred,
       .selection = Selection::final_rows,
       .preprocessing = stretched,
       .is_certain = is_ultralytics_rtdetr,
       .is_possible = ends_in_class_numbers},
      {.head = Head::rtdetr,
       .tables = {{"", {box, scores}}},
       .batching = Batching::either,
       .coding = BoxCoding::centred,
       .selection = Selection::final_rows,
       .preprocessing = stretched,
       .is_certain = is_ultralytics_rtdetr,
       .is_possible = has_several_rows},
      {.head = Head::yolov10,
       .tables = {{"", {box, score, label, extras}}},
       .batching = Batching::either,
       .selection = Selection::final_rows,
       .is_certain = has_final_rows,
       .is_possible = may_be_final},
      {.head = Head::nms_rows,
       .tables = {{"", {picture, box, label, score, extras}}},
       .batching = Batching::flat,
       .selection = Selection::final_rows,
       .is_certain = [](const Match& match) { return rows_vary(match) && match.spec.unread.empty(); },
       .is_possible = may_be_final},
      {.head = Head::yolov8,
       .tables = {{"", {box, scores, extras}}},
       .batching = Batching::either,
       .coding = BoxCoding::centred,
       .is_certain = is_yolov8,
       .is_possible = may_be_yolov8},
      {.head = Head::yolov5,
       .tables = {{"", {box, objectness, scores, extras}}},
       .batching = Batching::either,
       .coding = BoxCoding::centred,
       .is_certain = is_yolov5,
       .is_possible = may_have_objectness},
      {.head = Head::yolox,
       .tables = {{"", {box, objectness, scores, extras}}},
       .batching = Batching::either,
       .coding = BoxCoding::grid,
       .preprocessing = {ResizeMode::letterbox_top_left, Levels::bytes, Interpolation::linear, ColorOrder::bgr},
       .is_certain = is_yolox,
       .is_possible = may_be_yolox},
      {.head = Head::corners,
       .tables = {{"", {box, score, label, extras}}},
       .batching = Batching::either,
       .is_possible = may_be_final},
      {.head = Head::classifier,
       .tables = {{"logits", {scores}}},
       .score_rule = ScoreRule::softmax,
       .selection = Selection::top_pairs,
       .preprocessing = {ResizeMode::center_crop, Levels::by_graph, Interpolation::linear_antialiased},
       .is_certain = is_classifier},
  };
}

}  // namespace

std::vector<float> Match::probed(const Columns& wanted, int64_t column) const {
  const std::vector<float> values = to_vector<float>(model.probe().at(wanted.output));
  const int64_t width = std::ssize(values) / std::max<int64_t>(rows * (spec.is_flat ? 1 : model.inputs.batch), 1);
  std::vector<float> picked;
  for (int64_t row = 0, at = wanted.first + column; row < rows && at < width; ++row) {
    picked.push_back(values[wanted.transposed ? at * rows + row : row * width + at]);
  }
  return picked;
}

std::span<const Form> all_forms() {
  static const std::vector<Form> forms = [] {
    std::vector<Form> all = forms_by_ports();
    for (Form& form : forms_by_columns()) all.push_back(std::move(form));
    return all;
  }();
  return forms;
}

}  // namespace kiln::heads
