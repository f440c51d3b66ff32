// Inputs that a release needs as stored constants. Whatever a node computes is too late, even an Identity of one.

#include "doctor/forms/form.h"
#include "doctor/limits.h"

namespace kiln::doctor {
namespace {

struct Need {
  std::string_view op_types;
  size_t input;
  std::string_view role;
  Releases releases;
  std::string_view tensorrt_message = {};
};

constexpr Need needs[] = {
    {"Clip", 1, "lower bound", before({8, 2}), "Clip min value must be an initializer!"},
    {"Clip", 2, "upper bound", before({8, 2}), "Clip max value must be an initializer!"},
    {"Conv ConvTranspose", 1, "weights", before({8, 5})},
    {"Conv ConvTranspose", 2, "bias", before({8, 5}), "The bias tensor is required to be an initializer"},
    {"CumSum", 1, "axis", {{8, 0}, {10, 8}}, "Axis input for CumSum must be an initializer!"},
    {"DequantizeLinear QuantizeLinear", 1, "scale", before({8, 0})},
    {"DequantizeLinear QuantizeLinear", 2, "zero point", before({8, 0})},
    {"Dropout", 2, "training mode", since({8, 0})},
    {"InstanceNormalization", 1, "scale", before({10, 0}), "The scale tensor is required to be an initializer."},
    {"InstanceNormalization", 2, "bias", before({10, 0}), "The bias tensor is required to be an initializer."},
    {"NonMaxSuppression", 2, "limit", {{8, 0}, {8, 5}}},
    {"NonMaxSuppression", 3, "IoU threshold", {{8, 0}, {8, 5}}},
    {"NonMaxSuppression", 4, "score threshold", {{8, 0}, {8, 5}}},
    {"Pad", 1, "pads", before({8, 2}), "Assertion failed: inputs.at(1).is_weights()"},
    {"Pad", 2, "value", before({8, 2})},
    {"Pad", 3, "axes", before({10, 4}), "TensorRT does not support dynamic axes for pad!"},
    {reductions, 1, "axes", every_release, "Axis input must be an initializer!"},
    {"Resize", 2, "scales", before({8, 4}), "Resize scales must be an initializer!"},
    {"Slice", 3, "axes", before({10, 3}), "This version of TensorRT does not support dynamic axes."},
    {"Split", 1, "sizes", before({8, 2})},
    {"Squeeze Unsqueeze", 1, "axes", before({10, 7})},
    {"STFT", 1, "step", since({10, 5})},
    {"STFT", 2, "window", since({10, 5})},
    {"STFT", 3, "frame length", since({10, 5})},
    {"TopK", 1, "K", before({8, 6}), "This version of TensorRT only supports input K as an initializer."},
    {"Upsample", 1, "scales", before({8, 4})},
};

constexpr std::string_view folding = "fold it into a constant";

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
  if (name.empty() || model.is_stored(name)) return;
  if (is(&node, "Conv ConvTranspose") && input == 1 && is_dequantized(model, name)) return;
  if (is(&node, "Resize") && !node.inputs[3].empty()) return;
  checker
      .report("computed-constant", Severity::error, &node,
              fmt::format("{} needs this {}'s {} as a stored constant, and gets \"{}\", {}", checker.tensorrt(),
                          node.op_type, need.role, name, model.origin(name)))
      .tensorrt_logs(std::string(need.tensorrt_message))
      .remedy(with_later_release("export with a fixed value there", need.releases))
      .repaired_by(std::string(folding), [&node, input, name](Editor& editor) {
        const std::string constant = editor.constant(editor.model().known_value(name), name);
        editor.edit(node).inputs[input] = constant;
      });
}

}  // namespace

void find_computed_constants(ReleaseChecker& checker) {
  for (const Need& need : needs) {
    if (!checker.is_within(need.releases)) continue;
    for (const Node* node : checker.model.nodes()) {
      if (is(node, need.op_types)) check_need(checker, *node, need);
    }
  }
}

std::vector<Limit> constant_input_limits() {
  std::vector<Limit> limits;
  for (const Need& need : needs)
    limits.push_back({need.op_types, std::string(need.role), need.releases, "computed-constant", folding});
  return limits;
}

}  // namespace kiln::doctor
