// Modes of Resize that a release lacks. Along one axis every mode is a linear map, which the reference evaluator
// reveals when it resizes an identity matrix; Gather or MatMul can then apply it.

#include <cmath>

#include "doctor/evaluate_node.h"
#include "doctor/forms/repairs.h"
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
  if (from.size() != to.size()) fail("its output has another rank");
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

bool keeps_proportions(const ModelIndex& /*model*/, const Node& node) {
  return Modes(node).has_sizes && string_of(node, "keep_aspect_ratio_policy", "stretch") != "stretch";
}

/// Empty where they are unknown, or are not listed for every axis.
std::vector<float> known_scales(const ModelIndex& model, const Node& node) {
  try {
    return node.attribute("axes") == nullptr ? scales_of(model, node) : std::vector<float>();
  } catch (const Error&) {
    return {};
  }
}

/// Antialiasing changes nothing in nearest resizing, or in linear resizing that only enlarges.
bool antialiasing_matters(const ModelIndex& model, const Node& node) {
  const std::vector<float> scales = known_scales(model, node);
  const std::string mode = Modes(node).mode;
  return mode != "nearest" && (mode != "linear" || scales.empty() || std::ranges::min(scales) < 1);
}

bool interpolates_outer_axes(const ModelIndex& model, const Node& node) {
  const std::string mode = Modes(node).mode;
  const std::vector<float> scales = mode == "nearest" ? std::vector<float>() : known_scales(model, node);
  const int64_t outer = std::max<int64_t>(std::ssize(scales) - (mode == "cubic" ? 2 : 3), 0);
  return std::any_of(scales.begin(), scales.begin() + outer, [](float scale) { return scale != 1 && scale != 0; });
}

bool gives_single_pixel(const ModelIndex& model, const Node& node) {
  const Shape shape = model.shape(node.outputs[0]).value_or(Shape());
  return shape.size() > 2 && std::count(shape.begin() + 2, shape.end(), 1) > 0;
}

/// Where the sizes come out in one exact proportion, stretching to them is the same.
void stretch_to_sizes(Editor& editor, const Node& node) {
  const ModelIndex& model = editor.model();
  if (!Modes(node).has_sizes) return erase_attribute(editor.edit(node), "keep_aspect_ratio_policy");
  const Shape from = model.known_shape(node.inputs[0]);
  std::vector<int64_t> axes = ints_of(node, "axes"), sizes;
  for (int64_t axis = 0; node.attribute("axes") == nullptr && axis < std::ssize(from); ++axis) axes.push_back(axis);
  for (const int64_t axis : axes) {
    sizes.push_back(model.known_size(node.outputs[0], axis));
    if (sizes.back() * model.known_size(node.inputs[0], axes[0]) != sizes[0] * model.known_size(node.inputs[0], axis))
      fail("its sizes are rounded");
  }
  editor.edit(node).inputs[3] = emit::ints(editor, sizes);
  erase_attribute(editor.edit(node), "keep_aspect_ratio_policy");
}

void rewrite_resize(Editor& editor, const Node& node) {
  const ModelIndex& model = editor.model();
  const Modes modes(node);
  if (modes.coordinates == "tf_crop_and_resize") fail("it crops");
  if (keeps_proportions(model, node)) fail("it keeps its axes' proportions");
  if (node.attribute("axes") != nullptr) return resize_every_axis(editor, node);
  const std::vector<float> scales = scales_of(model, node);
  if (only_repeats(editor, node, scales)) {
    Node& edited = editor.edit(node);
    edited.set(onnx::string_attribute("coordinate_transformation_mode", "asymmetric"));
    edited.set(onnx::string_attribute("nearest_mode", "floor"));
    erase_attribute(edited, "antialias");
    return;
  }
  if (modes.mode != "nearest" && !is_float(model.known_type(node.inputs[0]))) fail("it interpolates integers");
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

std::span<const Form> resize_forms() {
  constexpr Outcome lacking{"resize-mode", Severity::error, refused.sentence};
  constexpr Outcome misread{"resize-mode", Severity::error, miscomputed.sentence};
  constexpr std::string_view coordinates = "coordinate_transformation_mode";
  constexpr std::string_view remedy = "export with fixed sizes, or with nearest resizing by whole scales";
  static const NodeRepair rewriting{"use an equal mode for whole scales; else, for fixed sizes, Gather or MatMul",
                                    rewrite_resize};
  static const NodeRepair stretching{"give the sizes that result, where they are exact", stretch_to_sizes};
  static const NodeRepair listing{"list every axis", resize_every_axis};
  const auto modes_where = [](bool (*test)(const Modes&)) -> Condition {
    return both(opset_from(11), [test](const ModelIndex&, const Node& node) { return test(Modes(node)); });
  };
  // clang-format off
  static const std::vector<Form> forms = {
    {"Resize", before({10, 0}), misread, "with `axes`", has_attribute("axes"), listing},
    {"Resize", since({10, 0}), lacking, "with `axes` and computed scales", both(has_attribute("axes"),
     [](auto& model, auto& node) { return node.inputs[3].empty() && !model.is_stored(node.inputs[2]); }), listing},
    {"Resize", before({10, 0}), misread, "with `keep_aspect_ratio_policy`", keeps_proportions, stretching},
    {"Resize", since({10, 0}), lacking, "with `keep_aspect_ratio_policy`",
     attribute_not("keep_aspect_ratio_policy", "stretch"), stretching,
     {}, "Only `stretch` is supported currently as `keep_aspect_ratio_policy`."},
    {"Resize", before({10, 0}), misread, "with `antialias`",
     both(attribute_not("antialias", "0"), antialiasing_matters), rewriting,
     "export with antialias=False"},
    {"Resize", since({10, 0}), lacking, "with `antialias`", both(attribute_not("antialias", "0"), antialiasing_matters),
     rewriting,
     "export with antialias=False", "Antialiasing is not supported currently."},
    {"Resize", since({10, 0}), lacking, "with `antialias`, even where it has no effect",
     both(attribute_not("antialias", "0"), negated(antialiasing_matters)),
     erasing("antialias", "turn it off"), {}, "Antialiasing is not supported currently."},
    {"Resize", every_release, lacking, "with the coordinates \"tf_crop_and_resize\" or \"half_pixel_symmetric\"",
     attribute_in(coordinates, "tf_crop_and_resize half_pixel_symmetric"), rewriting, remedy},
    {"Resize", before({8, 0}), lacking, "with the coordinates \"tf_half_pixel_for_nn\"",
     attribute_in(coordinates, "tf_half_pixel_for_nn"), rewriting, remedy},
    {"Resize", since({8, 0}), lacking, "with the coordinates \"tf_half_pixel_for_nn\" and a `nearest_mode`",
     both(attribute_in(coordinates, "tf_half_pixel_for_nn"), attribute_not("nearest_mode", "round_prefer_floor")),
     rewriting, remedy},
    {"Resize", before({8, 5}), lacking, "with `mode` \"cubic\"", attribute_in("mode", "cubic"), rewriting, remedy,
     "This version of TensorRT does not support cubic interpolation!"},
    {"Resize", every_release, lacking, "that is linear beyond the last three axes, or cubic beyond the last two",
     both(opset_from(11), interpolates_outer_axes), rewriting, remedy},
    {"Resize", before({8, 0}), lacking, "with a `nearest_mode` other than \"floor\"",
     modes_where([](const Modes& modes) { return modes.mode == "nearest" && modes.rounding != "floor"; }), rewriting,
     remedy,
     "This version of TensorRT only supports floor nearest_mode!"},
    {"Resize", before({7, 1}), lacking, "with other coordinates than \"asymmetric\"",
     modes_where([](const Modes& modes) { return modes.coordinates != "asymmetric"; }), rewriting, remedy},
    {"Resize", before({7, 2}), misread, "that is linear and \"asymmetric\"",
     modes_where([](const Modes& modes) { return modes.mode == "linear" && modes.coordinates == "asymmetric"; }),
     rewriting, remedy},
    {"Resize", {{7, 1}, {8, 0}}, lacking, "to a size of 1 with \"pytorch_half_pixel\"",
     both(attribute_in(coordinates, "pytorch_half_pixel"), gives_single_pixel),
     rewriting, remedy},
    {"Resize", {{7, 2}, {8, 0}}, lacking, "with most pairs of mode and coordinates",
     modes_where([](const Modes& modes) { return modes.mode != "cubic" && !suits_7_2(modes); }), rewriting, remedy},
  };
  // clang-format on
  return forms;
}

}  // namespace kiln::doctor
