// Inputs that a release needs as stored constants. Whatever a node computes is too late, even an Identity of one.

#include "doctor/rules.h"

namespace kiln::doctor {
namespace {

struct Need {
  std::string_view op_types;
  size_t input;
  std::string_view role;
  Release first, end;
  std::string_view tensorrt_message = {};
  Severity severity = Severity::error;
};

constexpr Release oldest{7, 0};

constexpr Need needs[] = {
    {"Resize", 2, "scales", oldest, {8, 4}, "Resize scales must be an initializer!"},
    {"Upsample", 1, "scales", oldest, {8, 4}},
    {"TopK", 1, "K", oldest, {8, 6}, "This version of TensorRT only supports input K as an initializer."},
    {"Clip", 1, "lower bound", oldest, {8, 2}, "Clip min value must be an initializer!"},
    {"Clip", 2, "upper bound", oldest, {8, 2}, "Clip max value must be an initializer!"},
    {"Slice", 3, "axes", oldest, {10, 3}, "This version of TensorRT does not support dynamic axes."},
    {"Squeeze Unsqueeze", 1, "axes", oldest, {10, 7}},
    {"Split", 1, "sizes", oldest, {8, 2}},
    {"Pad", 1, "pads", oldest, {8, 2}, "Assertion failed: inputs.at(1).is_weights()"},
    {"If", 0, "condition", oldest, {7, 2}},
    {"Conv ConvTranspose", 1, "weights", oldest, {8, 5}},
    {"Conv ConvTranspose", 2, "bias", oldest, {8, 5}, {}, Severity::warning},
    {"BatchNormalization InstanceNormalization", 1, "scale", oldest, {8, 5}, {}, Severity::warning},
    {"BatchNormalization InstanceNormalization", 2, "bias", oldest, {8, 5}, {}, Severity::warning},
    {"BatchNormalization", 3, "mean", oldest, {8, 5}, {}, Severity::warning},
    {"BatchNormalization", 4, "variance", oldest, {8, 5}, {}, Severity::warning},
    {"NonMaxSuppression", 2, "limit", {8, 0}, {8, 5}},
    {"NonMaxSuppression", 3, "IoU threshold", {8, 0}, {8, 5}},
    {"NonMaxSuppression", 4, "score threshold", {8, 0}, {8, 5}},
    {"QuantizeLinear DequantizeLinear", 1, "scale", oldest, {8, 0}},
    {"QuantizeLinear DequantizeLinear", 2, "zero point", oldest, {8, 0}},
};

/// Quantized weights may be moved about on their way to the convolution.
bool is_dequantized(const ModelIndex& model, const std::string& name) {
  const Node* node = model.producer(name);
  for (size_t step = 0; step < model.nodes().size() && moves_values(node); ++step)
    node = model.producer(node->inputs[0]);
  return is(node, "DequantizeLinear");
}

void check_need(ReleaseChecker& checker, const Node& node, const Need& need) {
  const ModelIndex& model = checker.model;
  // Opset 10 has no `roi` ahead of the scales.
  const size_t input = is(&node, "Resize") && model.opset() < 11 ? 1 : need.input;
  const std::string name = node.inputs[input];
  if (name.empty() || model.stored(name) || (is(&node, "Conv ConvTranspose") && is_dequantized(model, name))) return;
  if (is(&node, "Resize") && !node.inputs[3].empty()) return;
  checker
      .report("computed-constant", need.severity, &node,
              fmt::format("{} {} this {}'s {} as a stored constant, and gets \"{}\", {}", checker.tensorrt(),
                          need.severity == Severity::error ? "needs" : "may need", node.op_type, need.role, name,
                          model.origin(name)))
      .tensorrt_logs(std::string(need.tensorrt_message))
      .remedy(fmt::format("export with a fixed value there, or use TensorRT {} or later", need.end.name()))
      .repaired_by("fold it into a constant", [&node, input, name](Editor& editor) {
        const std::string constant = editor.constant(editor.model().known_value(name), name);
        editor.edit(node).inputs[input] = constant;
      });
}

}  // namespace

void find_computed_constants(ReleaseChecker& checker) {
  for (const Need& need : needs) {
    if (!checker.is_within(need.first, need.end)) continue;
    for (const Node* node : checker.model.nodes()) {
      if (is(node, need.op_types)) check_need(checker, *node, need);
    }
  }
}

}  // namespace kiln::doctor
