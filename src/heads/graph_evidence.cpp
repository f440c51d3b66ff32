#include "heads/graph_evidence.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.h"
#include "edit/model_index.h"
#include "edit/values.h"
#include "onnx/functions.h"

namespace kiln::heads {
namespace {

using edit::is;

/// The names are stored in engine files.
template <class Evidence, class Visit>
void for_each_finding(Evidence& x, const Visit& visit) {
  visit("known", x.is_known);
  visit("convolutions", x.has_convolutions);
  visit("divides-by-255", x.divides_by_255);
  visit("normalises", x.normalises);
  visit("patches", x.embeds_patches);
  visit("filter-norm", x.first_filter_norm);
  visit("samples-grids", x.samples_grids);
  visit("group-norm", x.has_group_norm);
  visit("undecoded", x.leaves_boxes_undecoded);
  visit("plain-boxes", x.has_plain_boxes);
  visit("softmax", x.ends_in_softmax);
  visit("sigmoid", x.ends_in_sigmoid);
  visit("output-step", x.output_step);
  visit("classes", x.class_count);
  visit("nms", x.has_nms);
  visit("single-picture-nms", x.single_picture_nms_count);
  visit("confidence", x.built_in.confidence);
  visit("iou", x.built_in.iou);
  visit("max-detections", x.built_in.max_detections);
}

bool passes_on(const onnx::Node* node) {
  return edit::moves_values(node) || is(node, "Cast QuantizeLinear DequantizeLinear");
}

class Examiner {
 public:
  explicit Examiner(onnx::Model model) : model_(std::move(model), {}) {}

  GraphEvidence run() && {
    for (const onnx::Node* node : model_.nodes()) look_at(*node);
    for (const onnx::ValueInfo& input : onnx::required_inputs(model_.graph())) {
      const Shape shape = onnx::declared_shape(input).value_or(Shape());
      if (shape.size() == 4 || (shape.size() == 3 && shape[0] == 3)) follow_picture(input.name);
    }
    for (const onnx::ValueInfo& output : model_.graph().outputs) look_at_output(output.name);
    if (!model_.graph().outputs.empty()) found_.leaves_boxes_undecoded = is_undecoded(model_.graph().outputs[0].name);
    return found_;
  }

 private:
  /// Where a tensor's values come from. A faulty file may have a cycle.
  std::string origin(std::string name) const {
    constexpr int most_steps = 16;
    for (int step = 0; step < most_steps && passes_on(model_.producer(name)); ++step) {
      name = model_.producer(name)->inputs[0];
    }
    return name;
  }
  const onnx::Node* maker(const std::string& name) const { return model_.producer(origin(name)); }

  std::optional<float> number(const std::string& name) const {
    const Tensor value = model_.stored(origin(name));
    return value.count() == 1 ? std::optional(to_vector<float>(value)[0]) : std::nullopt;
  }

  void note_least_score(std::optional<float> least) {
    if (least > 0 && least < 1) found_.built_in.confidence = std::max(found_.built_in.confidence, least);
  }

  void look_at(const onnx::Node& node) {
    found_.has_convolutions |= is(&node, "Conv ConvInteger QLinearConv");
    found_.samples_grids |= is(&node, "GridSample");
    found_.has_group_norm |= is(&node, "GroupNormalization InstanceNormalization");
    if (is(&node, "NonMaxSuppression")) {
      found_.has_nms = true;
      found_.built_in.iou = number(node.inputs[3]);
      note_least_score(number(node.inputs[4]));
      // torchvision's NMS has no batch axis, so an exporter unrolls its loop over the pictures.
      if (is(model_.producer(node.inputs[0]), "Unsqueeze")) ++found_.single_picture_nms_count;
    } else if (lower_case(node.op_type).find("nms") != std::string::npos) {
      look_at_plugin(node);
    } else if (is(&node, "NonZero") || (is(&node, "TopK") && is(maker(node.inputs[0]), "Mul"))) {
      // Low scores are either left out, or multiplied by 0.
      const onnx::Node* test = maker(node.inputs[0]);
      if (is(&node, "TopK")) test = maker(test->inputs[1]);
      if (is(test, "Greater GreaterOrEqual")) note_least_score(number(test->inputs[1]));
    }
  }

  void look_at_plugin(const onnx::Node& node) {
    found_.has_nms = true;
    const auto setting = [&](const char* name, const char* older_name) {
      const float value = edit::float_of(node, name, edit::float_of(node, older_name, -1));
      return value >= 0 ? std::optional(value) : std::nullopt;
    };
    note_least_score(setting("score_threshold", "scoreThreshold"));
    found_.built_in.iou = setting("iou_threshold", "iouThreshold");
    const int64_t most = edit::int_of(node, "max_output_boxes", edit::int_of(node, "keepTopK", 0));
    if (most > 0 && most < INT32_MAX) found_.built_in.max_detections = static_cast<int>(most);
  }

  void follow_picture(const std::string& input) {
    edit::Names pending{input};
    std::set<const onnx::Node*> seen;
    while (!pending.empty()) {
      const std::string name = std::move(pending.back());
      pending.pop_back();
      for (const onnx::Node* node : model_.readers(name)) {
        if (!seen.insert(node).second) continue;
        if (is(node, "Conv")) look_at_first_convolution(*node);
        const bool is_arithmetic = is(node, "Add Sub Mul Div") && look_at_arithmetic(*node, name);
        if (is_arithmetic || passes_on(node) || is(node, "Concat Pad Resize")) {
          pending.insert(pending.end(), node->outputs.begin(), node->outputs.end());
        }
      }
    }
  }

  /// Returns whether the other operand is a constant for all pixels.
  bool look_at_arithmetic(const onnx::Node& node, const std::string& picture) {
    constexpr double between_1_and_255 = 30;
    const Tensor value = model_.stored(origin(node.inputs[node.inputs[0] == picture ? 1 : 0]));
    if (value.count() < 1 || value.count() > 3) return false;
    const double size = edit::extremes_of(value).magnitude();
    found_.normalises = true;
    found_.divides_by_255 |= is(&node, "Mul") ? size * between_1_and_255 < 1 : size > between_1_and_255;
    return true;
  }

  void look_at_first_convolution(const onnx::Node& node) {
    constexpr int64_t least_patch = 8;
    const std::vector<int64_t> strides = edit::ints_of(node, "strides");
    found_.embeds_patches |= !strides.empty() && strides[0] >= least_patch;
    const Tensor weights = model_.stored(node.inputs[1]);
    if (found_.first_filter_norm > 0 || weights.shape().size() != 4 || weights.count() == 0) return;

    const std::vector<double> values = to_vector<double>(weights);
    std::vector<double> squares(weights.shape()[0]);
    for (size_t i = 0; i < values.size(); ++i) squares[i / (values.size() / squares.size())] += values[i] * values[i];
    for (const onnx::Node* next : model_.readers(node.outputs[0])) {
      if (!is(next, "BatchNormalization")) continue;
      const Tensor gain = model_.stored(next->inputs[1]), variance = model_.stored(next->inputs[4]);
      if (gain.count() != std::ssize(squares) || variance.count() != gain.count()) return;
      const std::vector<double> gains = to_vector<double>(gain), variances = to_vector<double>(variance);
      for (size_t k = 0; k < squares.size(); ++k) squares[k] *= gains[k] * gains[k] / (variances[k] + 1e-5);
    }
    std::erase_if(squares, [](double square) { return !(square > 1e-12 && square < 1e12); });  // dead filters
    std::ranges::sort(squares);
    if (!squares.empty()) found_.first_filter_norm = static_cast<float>(std::sqrt(squares[squares.size() / 2]));
  }

  /// The n of `TopK's indices % n`, which exporters also write as `indices - indices / n * n`.
  std::optional<float> modulus_of(const onnx::Node* node) const {
    if (!is(node, "Mod Sub") || !is(maker(node->inputs[0]), "TopK")) return std::nullopt;
    if (is(node, "Mod")) return number(node->inputs[1]);
    const onnx::Node* product = maker(node->inputs[1]);
    return is(product, "Mul") && is(maker(product->inputs[0]), "Div") ? number(product->inputs[1]) : std::nullopt;
  }

  void look_at_output(const std::string& name) {
    const onnx::Node* last = maker(name);
    if (const std::optional<float> modulus = modulus_of(last); modulus >= 1 && modulus <= 1e6F) {
      found_.class_count = static_cast<int>(*modulus);
    }
    found_.ends_in_softmax |= is(last, "Softmax");
    found_.ends_in_sigmoid |= is(last, "Sigmoid");
    if (const onnx::Node* layer = is(last, "Sigmoid") ? maker(last->inputs[0]) : nullptr) {
      const auto is_biased = [&](size_t product) {
        return is(maker(layer->inputs[product]), "MatMul") && model_.stored(layer->inputs[1 - product]).count() == 4;
      };
      found_.has_plain_boxes |= is(layer, "Gemm") || (is(layer, "Add") && (is_biased(0) || is_biased(1)));
    }
    std::set<const onnx::Node*> seen;
    for (const onnx::Node* node = model_.producer(name); passes_on(node) && seen.insert(node).second;
         node = model_.producer(node->inputs[0])) {
      if (is(node, "DequantizeLinear"))
        found_.output_step = std::max(found_.output_step, number(node->inputs[1]).value_or(0));
    }
  }

  /// Whether a tensor holds only what convolutions gave, squashed or not.
  bool is_undecoded(const std::string& name) const {
    edit::Names pending{name};
    std::set<const onnx::Node*> seen;
    while (!pending.empty()) {
      const onnx::Node* node = model_.producer(pending.back());
      pending.pop_back();
      if (is(node, "Conv") || !seen.insert(node).second) continue;
      if (!passes_on(node) && !is(node, "Concat Sigmoid")) return false;
      for (size_t input = 0; input < (is(node, "Concat") ? node->inputs.size() : 1); ++input) {
        pending.push_back(node->inputs[input]);
      }
    }
    return true;
  }

  edit::ModelIndex model_;
  GraphEvidence found_{.is_known = true};
};

}  // namespace

GraphEvidence GraphEvidence::of(const onnx::Model& model) {
  onnx::Model flat = model;
  onnx::inline_functions(flat);
  return Examiner(std::move(flat)).run();
}

std::string GraphEvidence::text() const {
  std::vector<std::string> parts;
  for_each_finding(*this, [&](std::string_view name, const auto& value) {
    if constexpr (requires { *value; }) {
      if (value) parts.push_back(fmt::format("{}={}", name, *value));
    } else if (value != 0) {
      parts.push_back(fmt::format("{}={}", name, +value));
    }
  });
  return joined(parts, " ");
}

GraphEvidence GraphEvidence::parse(std::string_view text) {
  GraphEvidence evidence;
  for (const std::string_view part : split(text, " ")) {
    const size_t cut = part.find('=');
    const std::optional<double> number = parse_number(part.substr(cut + 1));
    if (!number || *number < 0 || *number > INT32_MAX) continue;
    for_each_finding(evidence, [&]<class Value>(std::string_view name, Value& value) {
      if (name == part.substr(0, cut)) value = static_cast<Value>(*number);
    });
  }
  return evidence;
}

}  // namespace kiln::heads
