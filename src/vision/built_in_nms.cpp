#include "vision/built_in_nms.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "engine/state.h"

namespace kiln::vision {
namespace {

class ThresholdFinder {
 public:
  Thresholds found;

  void visit(const onnx::Graph& graph) {
    for (const onnx::NamedTensor& tensor : graph.initializers) constants_[tensor.name] = tensor.value;
    for (const onnx::Node& node : graph.nodes) {
      producers_[node.outputs[0]] = &node;
      for (const onnx::Attribute& attribute : node.attributes) {
        for (const onnx::Graph& inner : attribute.graphs) visit(inner);
        if (node.op_type == "Constant" && !attribute.tensors.empty()) {
          constants_[node.outputs[0]] = attribute.tensors[0].value;
        }
        if (attribute.name == "score_threshold" || attribute.name == "scoreThreshold") note_score(real(attribute));
        if (attribute.name == "iou_threshold" || attribute.name == "iouThreshold") found.iou = real(attribute);
        if ((attribute.name == "max_output_boxes" || attribute.name == "keepTopK") && !attribute.integers.empty()) {
          found.max_detections = static_cast<int>(std::clamp<int64_t>(attribute.integers[0], 1, INT32_MAX));
        }
      }
      if (node.op_type == "NonMaxSuppression") {
        found.iou = number(node.inputs[3]);
        note_score(number(node.inputs[4]));
      }
      const onnx::Node* test = node.op_type == "NonZero" ? producer(origin(node.inputs[0])) : nullptr;
      if (test != nullptr && test->op_type.starts_with("Greater")) note_score(number(test->inputs[1]));
    }
  }

 private:
  static std::optional<float> real(const onnx::Attribute& attribute) {
    return attribute.reals.empty() ? std::nullopt : std::optional(attribute.reals[0]);
  }

  const onnx::Node* producer(const std::string& name) const {
    const auto found_node = producers_.find(name);
    return found_node == producers_.end() ? nullptr : found_node->second;
  }

  std::string origin(std::string name) const {
    constexpr std::string_view movers[] = {"Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Expand", "Gather"};
    for (int step = 0; step < 8; ++step) {
      const onnx::Node* node = producer(name);
      if (node == nullptr || std::ranges::count(movers, node->op_type) == 0) break;
      name = node->inputs[0];
    }
    return name;
  }

  std::optional<float> number(const std::string& name) const {
    const auto constant = constants_.find(origin(name));
    if (constant == constants_.end() || !constant->second || constant->second.count() != 1) return std::nullopt;
    return to_vector<float>(constant->second)[0];
  }

  void note_score(std::optional<float> least) {
    if (least > 0 && least < 1) found.confidence = std::max(found.confidence, least);
  }

  std::map<std::string, Tensor> constants_;
  std::map<std::string, const onnx::Node*> producers_;
};

}  // namespace

Thresholds built_in_thresholds(const Engine& engine) {
  const Recipe& recipe = EngineAccess::state_of(engine).recipe();
  if (!recipe.onnx) return {};
  ThresholdFinder finder;
  finder.visit(recipe.read_model().graph);
  return finder.found;
}

Thresholds chosen_thresholds(const DetectorOptions& options) {
  const auto chosen = [&](auto member) {
    return options.*member != DetectorOptions().*member ? std::optional(options.*member) : std::nullopt;
  };
  return {chosen(&DetectorOptions::confidence), chosen(&DetectorOptions::iou),
          chosen(&DetectorOptions::max_detections)};
}

void yield_to(const Thresholds& built_in, const Thresholds& asked, DetectorOptions& options) {
  constexpr float rounding = 1e-3F;  // of a threshold that is stored in FP16
  const auto refuse = [](std::string_view what, auto own, std::string_view option, auto wanted) {
    throw Error(fmt::format("the model's own NMS {} {}, so {} {} cannot take effect", what, own, option, wanted),
                fmt::format("leave {} out, or build or export the model again with that value or without NMS", option));
  };
  if (built_in.confidence > options.confidence) {
    if (asked.confidence && *asked.confidence < *built_in.confidence * (1 - rounding)) {
      refuse("drops the scores below", *built_in.confidence, "--conf", *asked.confidence);
    }
    options.confidence = *built_in.confidence;
  }
  if (built_in.iou) {
    if (asked.iou && std::abs(*asked.iou - *built_in.iou) > rounding) {
      refuse("has an IoU of", *built_in.iou, "--iou", *asked.iou);
    }
    options.iou = *built_in.iou;
  }
  if (built_in.max_detections && *built_in.max_detections < options.max_detections) {
    if (asked.max_detections)
      refuse("keeps at most", *built_in.max_detections, "--max-detections", *asked.max_detections);
    options.max_detections = *built_in.max_detections;
  }
}

}  // namespace kiln::vision
