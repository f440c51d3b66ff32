// Modes of Resize that a release lacks. Along one axis every mode is a linear map, which the reference evaluator
// reveals when it resizes an identity matrix; Gather or MatMul can then apply it.

#include <cmath>

#include "doctor/evaluate_node.h"
#include "doctor/rules.h"
#include "edit/emit.h"
#include "edit/values.h"

namespace kiln::doctor {
namespace {

constexpr int64_t longest_evaluated_axis = 4096;

struct Modes {
  std::string mode, coordinates, rounding;
  bool has_sizes;

  explicit Modes(const Node& node)
      : mode(string_of(node, "mode", "nearest")),
        coordinates(string_of(node, "coordinate_transformation_mode", "half_pixel")),
        rounding(string_of(node, "nearest_mode", "round_prefer_floor")),
        has_sizes(!node.inputs[3].empty()) {}
};

bool suits_7_2(const Modes& modes) {
  if (modes.mode == "nearest")
    return modes.coordinates == "asymmetric" || (modes.has_sizes && modes.coordinates == "align_corners");
  return modes.coordinates != (modes.has_sizes ? "asymmetric" : "align_corners");
}

/// What the release lacks; empty if it takes the node.
std::string lacking(const ReleaseChecker& checker, const Node& node) {
  const Modes modes(node);
  const std::string coordinates = fmt::format("coordinate_transformation_mode \"{}\"", modes.coordinates);
  if (modes.coordinates == "tf_crop_and_resize") return coordinates;
  if (modes.coordinates == "half_pixel_symmetric" && checker.is_before({10, 0})) return coordinates;
  if (int_of(node, "antialias", 0) != 0 && checker.is_before({10, 0})) return "antialiasing";
  if (modes.mode == "cubic" && checker.is_before({8, 5})) return "mode \"cubic\"";
  if (!checker.is_before({8, 0})) return "";
  if (modes.mode == "nearest" && modes.rounding != "floor") return fmt::format("nearest_mode \"{}\"", modes.rounding);
  if (modes.coordinates == "tf_half_pixel_for_nn") return coordinates;
  if (checker.is_before({7, 2}))
    return modes.mode == "linear" && modes.coordinates == "asymmetric"
               ? "linear resizing with " + coordinates + ", and aligns the corners in silence"
               : "";
  return suits_7_2(modes)
             ? ""
             : fmt::format("{} resizing by {} with {}", modes.mode, modes.has_sizes ? "sizes" : "scales", coordinates);
}

/// [input size, output size]: the weight of each input element in each output element.
Tensor weights_along(const Editor& editor, const Node& node, int64_t size, int64_t new_size, float scale) {
  if (std::max(size, new_size) > longest_evaluated_axis) fail("an axis is longer than {}", longest_evaluated_axis);
  const Tensor matrix = identity_matrix(size).reshaped({1, 1, size, size});
  const Tensor none(DataType::float32, {0});
  const Tensor result =
      Modes(node).has_sizes
          ? evaluate_node(node, editor.opset(), {matrix, none, none, make_tensor<int64_t>({4}, {1, 1, size, new_size})})
          : evaluate_node(node, editor.opset(), {matrix, none, make_tensor<float>({4}, {1, 1, 1, scale})});
  return result.reshaped({size, new_size});
}

std::vector<int64_t> nearest_sources(const Tensor& weights) {
  const std::vector<float> values = to_vector<float>(weights);
  std::vector<int64_t> sources(weights.shape()[1]);
  for (size_t index = 0; index < values.size(); ++index) {
    if (values[index] != 0) sources[index % sources.size()] = static_cast<int64_t>(index / sources.size());
  }
  return sources;
}

/// Whether it repeats each element a whole number of times, as "asymmetric" with "floor" does, whatever the sizes.
bool only_repeats(const Editor& editor, const Node& node, const std::vector<float>& scales) {
  const Modes modes(node);
  if (modes.mode != "nearest" || modes.coordinates == "align_corners") return false;
  return std::all_of(scales.begin(), scales.end(), [&](float scale) {
    constexpr int64_t size = 3;
    if (scale < 1 || scale > longest_evaluated_axis || scale != std::floor(scale)) return false;
    const auto times = static_cast<int64_t>(scale);
    const std::vector<int64_t> sources = nearest_sources(weights_along(editor, node, size, size * times, scale));
    for (int64_t place = 0; place < std::ssize(sources); ++place) {
      if (sources[place] != place / times) return false;
    }
    return true;
  });
}

/// With sizes: their ratios, or 0 where one varies.
std::vector<float> scales_of(const ModelIndex& model, const Node& node) {
  if (!Modes(node).has_sizes) return to_vector<float>(model.known_value(node.inputs[2]));
  const Shape from = model.known_shape(node.inputs[0]), to = model.known_shape(node.outputs[0]);
  std::vector<float> scales;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const auto is_kept = [&](const ShapeInference& inference) {
      const KnownTensor *input = inference.find(node.inputs[0]), *output = inference.find(node.outputs[0]);
      return input != nullptr && output != nullptr && input->type.shape[axis] == output->type.shape[axis];
    };
    const bool is_fixed = from[axis] > 0 && to.at(axis) > 0;
    scales.push_back(is_fixed ? static_cast<float>(to[axis]) / static_cast<float>(from[axis])
                     : is_kept(model.inferences().front()) && is_kept(model.inferences().back()) ? 1.0F
                                                                                                 : 0.0F);
  }
  return scales;
}

void rewrite_resize(Editor& editor, const Node& node) {
  const ModelIndex& model = editor.model();
  const Modes modes(node);
  if (modes.coordinates == "tf_crop_and_resize") fail("it crops");
  if (node.attribute("axes") != nullptr || string_of(node, "keep_aspect_ratio_policy", "stretch") != "stretch")
    fail("it names its axes, or keeps their proportions");
  const std::vector<float> scales = scales_of(model, node);
  if (only_repeats(editor, node, scales)) {
    Node& edited = editor.edit(node);
    edited.set(onnx::string_attribute("coordinate_transformation_mode", "asymmetric"));
    edited.set(onnx::string_attribute("nearest_mode", "floor"));
    erase_attribute(edited, "antialias");
    return;
  }
  std::string result = node.inputs[0];
  for (int64_t axis = 0; axis < std::ssize(scales); ++axis) {
    if (scales[axis] == 1) continue;
    const Tensor weights = weights_along(editor, node, model.known_size(node.inputs[0], axis),
                                         model.known_size(node.outputs[0], axis), scales[axis]);
    if (modes.mode == "nearest") {
      result = emit::gather(editor, result, emit::ints(editor, nearest_sources(weights)), axis);
      continue;
    }
    result = emit::along_axis(editor, result, scales.size(), axis, [&](const std::string& rows) {
      return editor.add("MatMul", {rows, editor.constant(converted(weights, model.known_type(node.inputs[0])))});
    });
  }
  editor.replace(node, {result});
}

}  // namespace

void find_resize_modes(ReleaseChecker& checker) {
  if (!checker.release || checker.model.opset() < 11) return;
  for (const Node* node : checker.model.nodes()) {
    const std::string what = is(node, "Resize") && !node->inputs.empty() ? lacking(checker, *node) : "";
    if (what.empty()) continue;
    Fault& fault = checker
                       .report("resize-mode", Severity::error, node,
                               fmt::format("Resize in {} lacks {}", checker.tensorrt(), what))
                       .remedy("export with fixed sizes, or with nearest resizing by whole scales")
                       .repaired_by("compute the same values in a way that the release has",
                                    [node](Editor& editor) { rewrite_resize(editor, *node); });
    if (what.starts_with("nearest_mode"))
      fault.tensorrt_logs("This version of TensorRT only supports floor nearest_mode!");
  }
}

}  // namespace kiln::doctor
