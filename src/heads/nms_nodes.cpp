#include "heads/nms_nodes.h"

#include "edit/emit.h"
#include "edit/values.h"
#include "ops/boxes.h"

namespace kiln::heads {
namespace {

using onnx::float_attribute;
using onnx::int_attribute;

Names add_custom_node(Editor& editor, Node node, size_t output_count) {
  editor.then([domain = node.domain](onnx::Model& model) {
    if (std::ranges::count(model.opsets, domain, &onnx::Opset::domain) == 0) model.opsets.push_back({domain, 1});
  });
  return editor.add(std::move(node), output_count);
}

Names add_plugin(Editor& editor, std::string_view op_type, Names inputs, Attributes attributes) {
  attributes.push_back(onnx::string_attribute("plugin_version", "1"));
  return add_custom_node(editor,
                         {.op_type = std::string(op_type),
                          .inputs = std::move(inputs),
                          .attributes = std::move(attributes),
                          .domain = "TRT"},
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

Detections add_kiln_node(Editor& editor, const Suppression& nms) {
  const bool is_rotated = !nms.angles.empty();
  const std::string boxes = is_rotated ? emit::concat(editor, {nms.boxes, nms.angles}, 2) : corners_of(editor, nms);
  const Attributes attributes{float_attribute("score_threshold", nms.score_threshold),
                              float_attribute("iou_threshold", nms.iou_threshold),
                              int_attribute("max_output_boxes", nms.max_detections),
                              int_attribute("class_agnostic", nms.class_agnostic ? 1 : 0)};
  const Names kept = add_custom_node(
      editor, {.op_type = "KilnNms", .inputs = {boxes, nms.scores}, .attributes = attributes, .domain = "kiln"}, 5);
  return {kept[0], is_rotated ? emit::slice(editor, kept[1], 2, 0, 4) : kept[1], kept[2], kept[3], kept[4]};
}

/// TensorRT's plugins do not tell which rows they kept, so each kept box is looked up among all.
std::string rows_of_nearest_boxes(Editor& editor, const Suppression& nms, const std::string& kept) {
  const std::string differences =
      editor.add("Sub", {emit::unsqueeze(editor, kept, {2}), emit::unsqueeze(editor, corners_of(editor, nms), {1})});
  const std::string distances = emit::reduce(editor, "ReduceSum", editor.add("Abs", {differences}), {3}, false);
  return editor.add("ArgMin", {distances}, {int_attribute("axis", 2), int_attribute("keepdims", 0)});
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

/// For rotated boxes [batch, K, 5], whether each pair [batch, K, K] overlaps too much, as ops/boxes.h decides it.
std::string overlapping_pairs(Editor& editor, const std::string& boxes, float iou) {
  const auto apply = [&](const char* op_type) {
    return [&editor, op_type](const std::string& a, const std::string& b) { return editor.add(op_type, {a, b}); };
  };
  const auto add = apply("Add"), subtract = apply("Sub"), times = apply("Mul"), over = apply("Div");
  const auto number = [&](double value) { return emit::scalar(editor, DataType::float32, value); };
  const auto column = [&](int64_t index) { return emit::slice(editor, boxes, 2, index, index + 1); };
  const auto square = [&](const std::string& x) { return times(x, x); };
  const auto paired = [&](const auto& combine, const std::string& x) {
    return combine(x, emit::transpose(editor, x, {0, 2, 1}));
  };
  const std::string along = over(square(column(2)), number(12)), across = over(square(column(3)), number(12));
  const std::string sine = editor.add("Sin", {column(4)}), cosine = editor.add("Cos", {column(4)});
  const std::string xx = paired(add, add(times(along, square(cosine)), times(across, square(sine))));
  const std::string yy = paired(add, add(times(along, square(sine)), times(across, square(cosine))));
  const std::string xy = paired(add, times(subtract(along, across), times(sine, cosine)));
  const std::string x = paired(subtract, column(0)), y = paired(subtract, column(1));
  const std::string determinant = subtract(times(xx, yy), square(xy));
  const std::string form =
      subtract(add(times(xx, square(y)), times(yy, square(x))), times(times(number(2), xy), times(x, y)));
  const std::string roots = paired(times, editor.add("Sqrt", {times(times(number(4), along), across)}));
  const std::string distance =
      add(over(form, times(number(4), determinant)), times(number(0.5), editor.add("Log", {over(determinant, roots)})));
  return editor.add("Less", {distance, number(distance_for_overlap(iou))});
}

/// The `count` best of each picture's `scores` [batch, classes, boxes], and their places. There may be fewer than that.
Names best_pairs(Editor& editor, const std::string& scores, int64_t count) {
  const std::string padded =
      editor.add("Pad", {emit::reshape(editor, scores, {0, -1}), emit::ints(editor, {0, 0, 0, count})});
  return editor.add(
      {.op_type = "TopK", .inputs = {padded, emit::ints(editor, {count})}, .attributes = {int_attribute("axis", 1)}},
      2);
}

/// The scores and places of the pairs that survive, best first. No standard operator suppresses rotated boxes, so the
/// best candidates are compared each with each.
Names best_rotated_pairs(Editor& editor, const Suppression& nms, const std::string& boxes, const std::string& scores) {
  const int64_t count = std::max(nms.max_detections, std::min(5 * nms.max_detections, most_top_k / 2));
  const Names best = best_pairs(editor, scores, count);
  const std::string box_count = emit::size(editor, boxes, 1);
  const std::string classes = editor.add("Div", {best[1], box_count});
  const std::string rows = editor.add("Sub", {best[1], editor.add("Mul", {classes, box_count})});
  const auto as_floats = [&](const std::string& x) { return emit::cast(editor, x, DataType::float32); };
  const auto number = [&](double value) { return emit::scalar(editor, DataType::float32, value); };
  const auto paired = [&](const char* test, const std::string& x) {
    return as_floats(editor.add(test, {emit::unsqueeze(editor, x, {2}), emit::unsqueeze(editor, x, {1})}));
  };
  const std::string ranks =
      emit::unsqueeze(editor, editor.add("Range", {number(0), number(static_cast<double>(count)), number(1)}), {0});
  const std::string rivals = editor.add("Mul", {paired("Less", ranks), paired("Equal", classes)});
  const std::string hiding = editor.add(
      "Mul", {rivals, as_floats(overlapping_pairs(editor, pick_rows(editor, boxes, rows, 5), nms.iou_threshold))});
  const std::string is_free = editor.add("Sub", {number(1), emit::reduce(editor, "ReduceMax", hiding, {1}, false)});
  const std::string passes = as_floats(editor.add("Greater", {best[0], number(nms.score_threshold)}));
  const Names kept = editor.add({.op_type = "TopK",
                                 .inputs = {editor.add("Mul", {best[0], editor.add("Mul", {is_free, passes})}),
                                            emit::ints(editor, {nms.max_detections})},
                                 .attributes = {int_attribute("axis", 1)}},
                                2);
  return {kept[0], editor.add("GatherElements", {best[1], kept[1]}, {int_attribute("axis", 1)})};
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

  std::string boxes = as_float(nms.angles.empty() ? corners_of(editor, nms) : nms.boxes), scores = as_float(nms.scores);
  if (nms.has_class_axis) boxes = emit::reshape(editor, boxes, {0, -1, 4});
  if (nms.background_class >= 0 && nms.background_class < nms.classes) {
    std::vector<double> counts(nms.classes, 1);
    counts[nms.background_class] = 0;
    scores = editor.add("Mul", {scores, editor.constant(tensor_of(DataType::float32, {nms.classes}, counts))});
  }
  const std::string ranked = nms.class_agnostic ? emit::reduce(editor, "ReduceMax", scores, {2}) : scores;
  const std::string by_class = emit::transpose(editor, ranked, {0, 2, 1});
  const Names best =
      nms.angles.empty()
          ? best_pairs(editor, surviving_scores(editor, nms, boxes, by_class), nms.max_detections)
          : best_rotated_pairs(editor, nms, emit::concat(editor, {boxes, as_float(nms.angles)}, 2), by_class);

  const std::string box_count = emit::size(editor, boxes, 1);
  std::string classes = editor.add("Div", {best[1], box_count});
  const std::string rows = editor.add("Sub", {best[1], editor.add("Mul", {classes, box_count})});
  if (nms.class_agnostic)
    classes = pick(editor.add("ArgMax", {scores}, {int_attribute("axis", 2), int_attribute("keepdims", 0)}), rows);
  const std::string picked = pick_rows(editor, boxes, rows, 4);
  const std::string is_used = emit::cast(
      editor, editor.add("Greater", {best[0], emit::scalar(editor, DataType::float32, 0)}), DataType::float32);
  return {
      emit::cast(editor, emit::reduce(editor, "ReduceSum", is_used, {1}), DataType::int32),
      as_given(editor.add("Mul", {picked, emit::unsqueeze(editor, is_used, {2})})), as_given(best[0]),
      editor.add("Mul", {emit::cast(editor, classes, DataType::int32), emit::cast(editor, is_used, DataType::int32)}),
      rows};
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
  if (target.is_for_kiln) return add_kiln_node(editor, nms);
  if (target.form == NmsForm::standard) return add_standard(editor, nms);
  if (!nms.angles.empty()) throw Error("TensorRT's NMS plugins take no rotated boxes", "use --nms standard");
  Detections found = target.form == NmsForm::efficient ? add_efficient(editor, nms)
                                                       : add_batched(editor, nms, !target.has_dynamic_plugin);
  if (nms.needs_rows) found.rows = rows_of_nearest_boxes(editor, nms, found.boxes);
  return found;
}

std::string pick_rows(Editor& editor, const std::string& table, const std::string& rows, int64_t columns) {
  emit::require_opset(editor, 11, "keeping what comes with each box");
  const std::string places =
      editor.add("Tile", {emit::unsqueeze(editor, rows, {2}), emit::ints(editor, {1, 1, columns})});
  return editor.add("GatherElements", {table, places}, {int_attribute("axis", 1)});
}

}  // namespace kiln::heads
