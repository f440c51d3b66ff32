// NMS plugins that a release lacks, and settings that spoil their results in silence.

#include <cmath>

#include "base/text.h"
#include "doctor/bounds.h"
#include "doctor/rules.h"
#include "edit/emit.h"
#include "edit/values.h"
#include "heads/append_nms.h"

namespace kiln::doctor {
namespace {

using namespace heads;

using onnx::float_attribute;
using onnx::int_attribute;

/// Below it, EfficientNMS_TRT takes a path on which rejected boxes can be counted.
constexpr float least_safe_threshold = 0.007F;

std::string_view name_of(NmsForm form) {
  return form == NmsForm::efficient ? efficient_plugin : form == NmsForm::batched ? "BatchedNMS" : "standard operators";
}

/// Whether BatchedNMS counts both end pixels of a box's side.
bool counts_end_pixels(const Node& node) {
  return plugin_form(node) == NmsForm::batched && int_of(node, "isNormalized", 1) == 0;
}

Suppression suppression_of(Editor& editor, const Node& node, NmsForm form) {
  const ModelIndex& model = editor.model();
  if (!node.inputs[2].empty()) fail("it decodes its boxes against anchors");
  Suppression nms{.boxes = node.inputs[0], .scores = node.inputs[1]};
  nms.type = model.known_type(nms.boxes);
  nms.classes = model.known_size(nms.scores, 2);
  nms.has_class_axis = model.known_shape(nms.boxes).size() == 4;
  nms.shares_boxes = !nms.has_class_axis || model.known_size(nms.boxes, 2) == 1;
  if (model.known_shape(nms.scores).size() == 4) nms.scores = emit::reshape(editor, nms.scores, {0, 0, nms.classes});
  const bool is_efficient = plugin_form(node) == NmsForm::efficient;
  nms.score_threshold = float_of(node, is_efficient ? "score_threshold" : "scoreThreshold", 0.5F);
  nms.iou_threshold = float_of(node, is_efficient ? "iou_threshold" : "iouThreshold", 0.5F);
  nms.max_detections = int_of(node, is_efficient ? "max_output_boxes" : "keepTopK", 100);
  nms.background_class = int_of(node, is_efficient ? "background_class" : "backgroundLabelId", -1);
  if (is_efficient) {
    nms.is_centre_and_size = int_of(node, "box_coding", 0) == 1;
    nms.class_agnostic = int_of(node, "class_agnostic", 0) != 0;
    if (int_of(node, "score_activation", 0) != 0) nms.scores = editor.add("Sigmoid", {nms.scores});
  }
  // Only EfficientNMS_TRT lets a value that equals its threshold reach it.
  if (is_efficient != (form == NmsForm::efficient)) {
    for (float* threshold : {&nms.score_threshold, &nms.iou_threshold})
      *threshold = std::nextafter(*threshold, is_efficient ? 0.0F : 1.0F);
  }
  return nms;
}

/// Replaces a plugin, and gives the outputs the types, shapes and unused rows that its readers expect.
void convert(Editor& editor, const Node& node, NmsTarget target) {
  Suppression nms = suppression_of(editor, node, target.form);
  const DataType type = nms.type;
  const std::string end_pixel = editor.constant(tensor_of(type, {4}, {0, 0, 1, 1}));
  if (counts_end_pixels(node)) nms.boxes = editor.add("Add", {nms.boxes, end_pixel});
  Detections found = add_nms(editor, nms, target);

  const std::string is_used =
      emit::cast(editor, editor.add("Greater", {found.scores, emit::scalar(editor, type, 0)}), type);
  if (plugin_form(node) == NmsForm::efficient) {
    found.classes = editor.add("Mul", {found.classes, emit::cast(editor, is_used, DataType::int32)});
  } else {
    const std::string one = emit::scalar(editor, type, 1);
    const std::string from_one = editor.add("Add", {emit::cast(editor, found.classes, type), one});
    found.classes = editor.add("Sub", {editor.add("Mul", {from_one, is_used}), one});
    if (counts_end_pixels(node)) {
      found.boxes =
          editor.add("Sub", {found.boxes, editor.add("Mul", {emit::unsqueeze(editor, is_used, {2}), end_pixel})});
    }
    if (int_of(node, "clipBoxes", 1) != 0) found.boxes = emit::clip(editor, found.boxes, type, 0, 1);
    if (node.op_type == static_batched_plugin) found.count = emit::reshape(editor, found.count, {-1});
  }
  editor.replace(node, {found.count, found.boxes, found.scores, found.classes});
}

void offer_conversion(Fault& fault, const ReleaseChecker& checker, NmsForm form) {
  fault.repaired_by(fmt::format("replace it with {}", name_of(form)),
                    [node = fault.node, target = NmsTarget{form, !checker.is_before(first_with_dynamic_nms)}](
                        Editor& editor) { convert(editor, *node, target); });
}

Repair setting(const Node& node, Attributes attributes) {
  return [&node, attributes = std::move(attributes)](Editor& editor) {
    for (const onnx::Attribute& attribute : attributes) editor.edit(node).set(attribute);
  };
}

bool has_pixel_boxes(const ModelIndex& model, const Node& node) {
  constexpr double beyond_fractions = 32;
  const std::optional<Interval> bounds = Bounds(model).of(node.inputs[0]);
  return bounds ? bounds->most > beyond_fractions : counts_end_pixels(node);
}

void check_batched(ReleaseChecker& checker, const Node& node) {
  const int64_t top_k = int_of(node, "topK", 0), keep_top_k = int_of(node, "keepTopK", 0);
  if (top_k > most_top_k || keep_top_k > most_top_k) {
    checker
        .report(
            "nms-top-k", Severity::error, &node,
            fmt::format("topK is {} and keepTopK {}, and the plugin takes at most {}", top_k, keep_top_k, most_top_k))
        .tensorrt_logs("Assertion failed: status == STATUS_SUCCESS")
        .remedy(fmt::format("set both to {} or less", most_top_k));
  } else if (keep_top_k > top_k) {
    checker
        .report("nms-top-k", Severity::error, &node,
                fmt::format("keepTopK ({}) is above topK ({}), so the plugin writes no boxes, and says nothing",
                            keep_top_k, top_k))
        .repaired_by(fmt::format("raise topK to {}", keep_top_k), setting(node, {int_attribute("topK", keep_top_k)}));
  }
  if (int_of(node, "clipBoxes", 1) != 0 && has_pixel_boxes(checker.model, node)) {
    checker
        .report("nms-clipped-boxes", Severity::warning, &node,
                "clipBoxes clamps every coordinate to [0, 1], and these boxes are in pixels")
        .repaired_by("set clipBoxes to 0", setting(node, {int_attribute("clipBoxes", 0)}));
  }
}

void check_efficient(ReleaseChecker& checker, const Node& node) {
  if (float_of(node, "score_threshold", 0.5F) < least_safe_threshold) {
    checker
        .report("nms-low-threshold", Severity::warning, &node,
                "with a score_threshold below 0.007, TensorRT's plugin can output and count boxes that it rejected")
        .remedy("drop rows with a negative score, or run `kiln fix --nms standard`");
  }
  if (checker.is_within({8, 0}, {8, 6}) && int_of(node, "class_agnostic", 0) != 0) {
    checker
        .report("nms-class-agnostic", Severity::warning, &node,
                checker.tensorrt() + " ignores class_agnostic, and suppresses within each class")
        .remedy("use TensorRT 8.6, or on 8.5 run `kiln fix --nms standard`");
  }
  if (checker.is_within({8, 0}, {8, 4, 1}) && int_of(node, "score_activation", 0) == 0) {
    checker
        .report("nms-fp16-scores", Severity::note, &node,
                fmt::format("in FP16, the plugin of {} may give each score less 1", checker.tensorrt()))
        .remedy("keep the plugin in FP32, or run `kiln fix --nms batched`");
  }
}

void check_attributes(ReleaseChecker& checker, const Node& node) {
  Attributes missing = {int_attribute("isNormalized", 1), int_attribute("clipBoxes", 1)};
  if (plugin_form(node) == NmsForm::efficient) {
    missing = {float_attribute("score_threshold", 0.5F), float_attribute("iou_threshold", 0.5F),
               int_attribute("max_output_boxes", 100),   int_attribute("background_class", -1),
               int_attribute("score_activation", 0),     int_attribute("box_coding", 0)};
  }
  std::erase_if(missing, [&](const onnx::Attribute& attribute) { return node.attribute(attribute.name) != nullptr; });
  if (missing.empty()) return;
  Names names;
  for (const onnx::Attribute& attribute : missing) names.push_back(attribute.name);
  const bool is_refused = plugin_form(node) == NmsForm::efficient ? checker.release && !checker.is_before({8, 6})
                                                                  : checker.is_before({8, 0});
  checker
      .report("nms-missing-attribute", is_refused ? Severity::error : Severity::warning, &node,
              fmt::format("it lacks {}, which some releases require or leave uninitialised", joined(names, ", ")))
      .repaired_by("write the documented defaults", setting(node, missing));
}

Fault& report_lack(ReleaseChecker& checker, const Node& node) {
  return checker
      .report("missing-plugin", Severity::error, &node,
              fmt::format("{} has no plugin {}", checker.tensorrt(), node.op_type))
      .tensorrt_logs(fmt::format("getPluginCreator could not find plugin {} version 1", node.op_type))
      .remedy("cut the model ahead of the plugin with `kiln fix --outputs`, and suppress in your program");
}

}  // namespace

void find_nms_traps(ReleaseChecker& checker) {
  for (const Node* node : checker.model.nodes()) {
    const std::optional<NmsForm> form = plugin_form(*node);
    if (!form) continue;
    check_attributes(checker, *node);
    (form == NmsForm::batched ? check_batched : check_efficient)(checker, *node);
  }
}

void find_unsupported_nms(ReleaseChecker& checker) {
  for (const Node* node : checker.model.nodes()) {
    const std::optional<NmsForm> form = plugin_form(*node), wanted = checker.options.nms_form;
    if (!form) continue;
    if (wanted && wanted != form) {
      offer_conversion(checker.report("nms-form", Severity::error, node, "the model ends in " + node->op_type)
                           .remedy("leave out --nms"),
                       checker, *wanted);
    } else if (form == NmsForm::batched && checker.release && !checker.is_before({11, 0})) {
      const bool is_low =
          float_of(*node, "scoreThreshold", 0) < least_safe_threshold && int_of(*node, "shareLocation", 1) != 0;
      Fault& fault = report_lack(checker, *node);
      if (!wanted)
        offer_conversion(fault, checker,
                         is_low && checker.model.opset() >= 11 ? NmsForm::standard : NmsForm::efficient);
    } else if (form == NmsForm::efficient && checker.is_before({8, 0})) {
      Fault& fault = report_lack(checker, *node);
      if (!wanted) offer_conversion(fault, checker, NmsForm::batched);
    } else if (node->op_type == dynamic_batched_plugin && checker.is_before(first_with_dynamic_nms)) {
      offer_conversion(report_lack(checker, *node), checker, NmsForm::batched);
    } else if (node->op_type == static_batched_plugin && checker.release && needs_guess(checker.model.proto(), {})) {
      Fault& fault = checker.report("nms-static-plugin", Severity::warning, node,
                                    "BatchedNMS_TRT takes fixed shapes only, and the model's inputs are dynamic");
      offer_conversion(fault.remedy("export the model with fixed shapes"), checker, NmsForm::batched);
    }
  }
}

}  // namespace kiln::doctor
