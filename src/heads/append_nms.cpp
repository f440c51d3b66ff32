#include "heads/append_nms.h"

#include "edit/emit.h"
#include "edit/values.h"

namespace kiln::heads {
namespace {

using onnx::float_attribute;
using onnx::int_attribute;

constexpr std::string_view plugin_domain = "TRT";

Names add_plugin(Editor& editor, std::string_view op_type, Names inputs, Attributes attributes) {
  attributes.push_back(onnx::string_attribute("plugin_version", "1"));
  editor.then([](onnx::Model& model) {
    const bool is_declared = std::any_of(model.opsets.begin(), model.opsets.end(),
                                         [](const auto& one) { return one.domain == plugin_domain; });
    if (!is_declared) model.opsets.push_back({std::string(plugin_domain), 1});
  });
  return editor.add({.op_type = std::string(op_type),
                     .inputs = std::move(inputs),
                     .attributes = std::move(attributes),
                     .domain = std::string(plugin_domain)},
                    4);
}

std::string corners_of(Editor& editor, const Suppression& nms) {
  if (!nms.is_centre_and_size) return nms.boxes;
  const int64_t axis = nms.has_class_axis ? 3 : 2;
  const std::string centre = emit::slice(editor, nms.boxes, axis, 0, 2);
  const std::string reach =
      editor.add("Mul", {emit::slice(editor, nms.boxes, axis, 2, 4), emit::scalar(editor, nms.type, 0.5)});
  return emit::concat(editor, {editor.add("Sub", {centre, reach}), editor.add("Add", {centre, reach})}, axis);
}

Detections add_efficient(Editor& editor, const Suppression& nms) {
  Attributes attributes = {float_attribute("score_threshold", nms.score_threshold),
                           float_attribute("iou_threshold", nms.iou_threshold),
                           int_attribute("max_output_boxes", nms.max_detections),
                           int_attribute("background_class", nms.background_class),
                           int_attribute("score_activation", 0),
                           int_attribute("box_coding", nms.is_centre_and_size ? 1 : 0)};
  if (nms.class_agnostic) attributes.push_back(int_attribute("class_agnostic", 1));
  const Names results = add_plugin(editor, efficient_plugin, {nms.boxes, nms.scores}, attributes);
  return {results[0], results[1], results[2], results[3]};
}

Detections add_batched(Editor& editor, const Suppression& nms, bool is_static) {
  if (nms.class_agnostic) fail("BatchedNMS cannot suppress across classes");
  if (nms.max_detections > most_top_k) fail("BatchedNMS gives at most {} boxes", most_top_k);
  constexpr int64_t usual_top_k = 1024;
  const bool is_dynamic = needs_guess(editor.model().proto(), {});
  if (is_static && is_dynamic) fail("TensorRT before 7.2 has no NMS plugin for dynamic shapes");
  std::string boxes = corners_of(editor, nms);
  if (!nms.has_class_axis) boxes = emit::unsqueeze(editor, boxes, {2});
  // isNormalized only chooses the plain formula for overlaps, which suits pixels too.
  const Names results =
      add_plugin(editor, is_static ? static_batched_plugin : dynamic_batched_plugin, {boxes, nms.scores},
                 {int_attribute("shareLocation", nms.shares_boxes ? 1 : 0),
                  int_attribute("backgroundLabelId", nms.background_class), int_attribute("numClasses", nms.classes),
                  int_attribute("topK", std::max(nms.max_detections, usual_top_k)),
                  int_attribute("keepTopK", nms.max_detections), float_attribute("scoreThreshold", nms.score_threshold),
                  float_attribute("iouThreshold", nms.iou_threshold), int_attribute("isNormalized", 1),
                  int_attribute("clipBoxes", 0), int_attribute("scoreBits", 16), int_attribute("caffeSemantics", 1)});
  return {is_static ? emit::reshape(editor, results[0], {-1, 1}) : results[0], results[1], results[2],
          emit::cast(editor, results[3], DataType::int32)};
}

/// Scores as [batch, classes, boxes], with zeros for the pairs that NonMaxSuppression drops.
std::string surviving_scores(Editor& editor, const Suppression& nms, const std::string& boxes,
                             const std::string& scores) {
  const auto one_float = [&](float value) { return editor.constant(filled(DataType::float32, {1}, value)); };
  const std::string kept =
      editor.add("NonMaxSuppression", {boxes, scores, emit::ints(editor, {nms.max_detections}),
                                       one_float(nms.iou_threshold), one_float(nms.score_threshold)});
  const std::string zeros = editor.add("ConstantOfShape", {editor.add("Shape", {scores})});
  return editor.add("ScatterND", {zeros, kept, editor.add("GatherND", {scores, kept})});
}

Detections add_standard(Editor& editor, const Suppression& nms) {
  emit::require_opset(editor, 11, "NMS of standard operators");
  if (!nms.shares_boxes) fail("NonMaxSuppression takes one box for all classes");
  if (nms.score_threshold < 0) fail("the score threshold is negative");
  const auto as_float = [&](const std::string& x) {
    return nms.type == DataType::float32 ? x : emit::cast(editor, x, DataType::float32);
  };
  const auto as_given = [&](const std::string& x) {
    return nms.type == DataType::float32 ? x : emit::cast(editor, x, nms.type);
  };
  const auto pick = [&](const std::string& x, const std::string& rows) {
    return editor.add("GatherElements", {x, rows}, {int_attribute("axis", 1)});
  };

  std::string boxes = as_float(corners_of(editor, nms)), scores = as_float(nms.scores);
  if (nms.has_class_axis) boxes = emit::reshape(editor, boxes, {0, -1, 4});
  if (nms.background_class >= 0 && nms.background_class < nms.classes) {
    std::vector<double> counts(nms.classes, 1);
    counts[nms.background_class] = 0;
    scores = editor.add("Mul", {scores, editor.constant(tensor_of(DataType::float32, {nms.classes}, counts))});
  }
  const std::string ranked = nms.class_agnostic ? emit::reduce(editor, "ReduceMax", scores, {2}) : scores;
  const std::string survivors =
      emit::reshape(editor, surviving_scores(editor, nms, boxes, emit::transpose(editor, ranked, {0, 2, 1})), {0, -1});
  // There may be fewer pairs than rows to fill.
  const std::string padded = editor.add("Pad", {survivors, emit::ints(editor, {0, 0, 0, nms.max_detections})});
  const Names best = editor.add({.op_type = "TopK",
                                 .inputs = {padded, emit::ints(editor, {nms.max_detections})},
                                 .attributes = {int_attribute("axis", 1)}},
                                2);

  const std::string box_count = emit::size(editor, boxes, 1);
  std::string classes = editor.add("Div", {best[1], box_count});
  const std::string rows = editor.add("Sub", {best[1], editor.add("Mul", {classes, box_count})});
  if (nms.class_agnostic)
    classes = pick(editor.add("ArgMax", {scores}, {int_attribute("axis", 2), int_attribute("keepdims", 0)}), rows);
  const std::string picked =
      pick(boxes, editor.add("Tile", {emit::unsqueeze(editor, rows, {2}), emit::ints(editor, {1, 1, 4})}));
  const std::string is_used = emit::cast(
      editor, editor.add("Greater", {best[0], emit::scalar(editor, DataType::float32, 0)}), DataType::float32);
  return {
      emit::cast(editor, emit::reduce(editor, "ReduceSum", is_used, {1}), DataType::int32),
      as_given(editor.add("Mul", {picked, emit::unsqueeze(editor, is_used, {2})})), as_given(best[0]),
      editor.add("Mul", {emit::cast(editor, classes, DataType::int32), emit::cast(editor, is_used, DataType::int32)})};
}

void check_nms_options(const NmsOptions& options) {
  if (!(options.score_threshold >= 0 && options.score_threshold <= 1))
    fail("the score threshold of NMS must be from 0 to 1");
  if (!(options.iou_threshold > 0 && options.iou_threshold <= 1))
    fail("the IoU threshold of NMS must be above 0 and at most 1");
  if (options.max_detections < 1) fail("NMS must keep at least one box");
}

}  // namespace

std::optional<NmsForm> plugin_form(const Node& node) {
  if (node.op_type == efficient_plugin) return NmsForm::efficient;
  if (node.op_type == static_batched_plugin || node.op_type == dynamic_batched_plugin) return NmsForm::batched;
  return std::nullopt;
}

bool has_nms_plugin(const onnx::Model& model) {
  const std::vector<Node>& nodes = model.graph.nodes;
  return std::any_of(nodes.begin(), nodes.end(), [](const Node& node) { return plugin_form(node).has_value(); });
}

Detections add_nms(Editor& editor, const Suppression& nms, NmsTarget target) {
  if (target.form == NmsForm::efficient) return add_efficient(editor, nms);
  return target.form == NmsForm::batched ? add_batched(editor, nms, !target.has_dynamic_plugin)
                                         : add_standard(editor, nms);
}

void append_nms(Editor& editor, const NmsOptions& options, NmsTarget target) {
  check_nms_options(options);
  const ModelIndex& model = editor.model();
  const YoloHead head = recognise_head(model, options.head);
  const DataType type = model.known_type(head.output);
  editor.move_to(nullptr);
  const DecodedHead decoded = decode(editor, head);
  const Detections found = add_nms(editor,
                                   {.boxes = decoded.boxes,
                                    .scores = decoded.scores,
                                    .type = type,
                                    .classes = decoded.classes,
                                    .is_centre_and_size = true,
                                    .score_threshold = options.score_threshold,
                                    .iou_threshold = options.iou_threshold,
                                    .max_detections = options.max_detections,
                                    .class_agnostic = options.class_agnostic},
                                   target);

  const onnx::ValueInfo picture = onnx::required_inputs(model.graph()).at(0);
  const onnx::Dimension batch = picture.shape && !picture.shape->empty() ? picture.shape->front() : onnx::Dimension();
  const int64_t rows = options.max_detections;
  std::vector<onnx::ValueInfo> outputs;
  const auto publish = [&](const std::string& tensor, std::string name, DataType element, const Shape& shape) {
    name = editor.rename(tensor, name);
    outputs.push_back(onnx::make_value_info(name, element, shape));
    outputs.back().shape->front() = batch;
  };
  publish(found.count, "num_dets", DataType::int32, {-1, 1});
  publish(found.boxes, "det_boxes", type, {-1, rows, 4});
  publish(found.scores, "det_scores", type, {-1, rows});
  publish(found.classes, "det_classes", DataType::int32, {-1, rows});
  editor.then([outputs](onnx::Model& model) { model.graph.outputs = outputs; });
}

void append_nms(onnx::Model& model, const std::map<std::string, Shape>& shapes, const NmsOptions& options) {
  const ModelIndex index(model, {.given = shapes});
  if (!index.inference().faults.empty()) {
    const ImportFault& fault = index.inference().faults[0];
    throw Error(fmt::format("node \"{}\": {}", model.graph.nodes.at(fault.node).label(), fault.message), fault.hint);
  }
  Editor editor(index);
  append_nms(editor, options, {});
  model = editor.result();
}

}  // namespace kiln::heads
