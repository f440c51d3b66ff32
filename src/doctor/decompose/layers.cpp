#include <numeric>

#include "doctor/decompose/decompositions.h"
#include "edit/emit.h"
#include "edit/quantizers.h"
#include "edit/values.h"

namespace kiln::doctor {
namespace {

using Axes = std::vector<int64_t>;

Axes axes_from(int64_t first, size_t rank) {
  Axes axes(rank - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

/// From `axis` to the last, without the rank where that is not needed.
Axes trailing_axes(const Editor& editor, const Node& node) {
  const int64_t axis = int_of(node, "axis", -1);
  const std::optional<Shape> shape = editor.model().shape(node.inputs[0]);
  if (shape) return axes_from(checked_axis(axis, shape->size()), shape->size());
  if (axis != -1) fail("the rank of its input is unknown");
  return {-1};
}

struct Normalization {
  DataType type = DataType::float32;
  double epsilon = 0;
  bool centres = true;
};

/// Squares overflow FP16, so the sums are in float32, as the operators define them.
std::string normalized(Editor& editor, std::string x, const Axes& axes, Normalization how) {
  const bool is_half = how.type == DataType::float16;
  if (is_half) x = emit::cast(editor, x, DataType::float32);
  if (how.centres) x = editor.add("Sub", {x, emit::reduce(editor, "ReduceMean", x, axes)});
  const std::string variance = emit::reduce(editor, "ReduceMean", editor.add("Mul", {x, x}), axes);
  const std::string epsilon = emit::scalar(editor, is_half ? DataType::float32 : how.type, how.epsilon);
  x = editor.add("Div", {x, editor.add("Sqrt", {editor.add("Add", {variance, epsilon})})});
  return is_half ? emit::cast(editor, x, how.type) : x;
}

std::string layer_normalization(Editor& editor, const Node& node) {
  const std::string x = normalized(editor, node.inputs[0], trailing_axes(editor, node),
                                   {editor.model().known_type(node.inputs[0]), float_of(node, "epsilon", 1e-5F),
                                    node.op_type == "LayerNormalization"});
  const std::string y = editor.add("Mul", {x, node.inputs[1]});
  return node.inputs[2].empty() ? y : editor.add("Add", {y, node.inputs[2]});
}

std::string group_normalization(Editor& editor, const Node& node) {
  const ModelIndex& model = editor.model();
  const std::string x = node.inputs[0];
  const int64_t groups = int_of(node, "num_groups", 1);
  std::string y = normalized(editor, emit::reshape(editor, x, {0, groups, -1}), {2},
                             {model.known_type(x), float_of(node, "epsilon", 1e-5F)});
  // Opset 18 has a scale and a bias for each group, and later ones for each channel.
  y = emit::reshape(editor, y, {0, model.known_size(node.inputs[1], 0), -1});
  y = editor.add("Mul", {y, emit::unsqueeze(editor, node.inputs[1], {1})});
  y = editor.add("Add", {y, emit::unsqueeze(editor, node.inputs[2], {1})});
  return editor.add("Reshape", {y, editor.add("Shape", {x})});
}

std::string instance_normalization(Editor& editor, const Node& node) {
  const size_t rank = editor.model().known_shape(node.inputs[0]).size();
  if (rank < 3) fail("its input has no spatial axes");
  const auto by_channel = [&](size_t input) {
    return emit::unsqueeze(editor, node.inputs[input], axes_from(1, rank - 1));
  };
  const std::string y = normalized(editor, node.inputs[0], axes_from(2, rank),
                                   {editor.model().known_type(node.inputs[0]), float_of(node, "epsilon", 1e-5F)});
  return editor.add("Add", {editor.add("Mul", {y, by_channel(1)}), by_channel(2)});
}

std::string global_pool(Editor& editor, const Node& node) {
  const size_t rank = editor.model().known_shape(node.inputs[0]).size();
  if (rank < 3) fail("its input has no spatial axes");
  return emit::reduce(editor, is(&node, "GlobalMaxPool") ? "ReduceMax" : "ReduceMean", node.inputs[0],
                      axes_from(2, rank));
}

std::string mean_variance_normalization(Editor& editor, const Node& node) {
  if (node.attribute("epsilon") != nullptr) fail("it sets epsilon");
  const Axes axes = node.attribute("axes") != nullptr ? ints_of(node, "axes") : Axes{0, 2, 3};
  return normalized(editor, node.inputs[0], axes, {editor.model().known_type(node.inputs[0]), 1e-18});
}

std::string lp_normalization(Editor& editor, const Node& node) {
  const std::string x = node.inputs[0];
  const DataType type = editor.model().known_type(x);
  const std::string norm =
      emit::reduce(editor, int_of(node, "p", 2) == 1 ? "ReduceL1" : "ReduceL2", x, {int_of(node, "axis", -1)});
  const std::string is_zero = emit::cast(editor, editor.add("Equal", {norm, emit::scalar(editor, type, 0)}), type);
  return editor.add("Div", {x, editor.add("Add", {norm, is_zero})});
}

std::string lp_pool(Editor& editor, const Node& node) {
  if (int_of(node, "ceil_mode", 0) != 0) fail("it rounds its size up");
  const DataType type = editor.model().known_type(node.inputs[0]);
  if (element_count(ints_of(node, "dilations")) != 1) fail("it is dilated");
  const auto power = static_cast<double>(int_of(node, "p", 2));
  Node pool = node;
  erase_attribute(pool, "p");
  pool.set(onnx::int_attribute("count_include_pad", 1));
  const std::string powers =
      editor.add("Pow", {editor.add("Abs", {node.inputs[0]}), emit::scalar(editor, type, power)});
  const auto window = static_cast<double>(element_count(ints_of(node, "kernel_shape")));
  const std::string sum =
      editor.add("Mul", {editor.add("AveragePool", {powers}, pool.attributes), emit::scalar(editor, type, window)});
  return editor.add("Pow", {sum, emit::scalar(editor, type, 1 / power)});
}

std::string fused_conv(Editor& editor, const Node& node) {
  const std::string activation = string_of(node, "activation", "");
  const onnx::Attribute* given = node.attribute("activation_params");
  const std::vector<float> parameters = given != nullptr ? given->reals : std::vector<float>();
  Node conv = node;
  erase_attribute(conv, "activation");
  erase_attribute(conv, "activation_params");
  conv.inputs.resize(std::min<size_t>(conv.inputs.size(), 3));
  const std::string sum = editor.add("Conv", conv.inputs, conv.attributes);
  std::string y = node.inputs[3].empty() ? sum : editor.add("Add", {sum, node.inputs[3]});
  if (activation.empty()) return y;
  if (is_listed(activation, "Relu Sigmoid Tanh")) return editor.add(activation, {y});
  if (activation == "LeakyRelu" && !parameters.empty())
    return editor.add(activation, {y}, {onnx::float_attribute("alpha", parameters[0])});
  if (parameters.size() < 2 || !is_listed(activation, "Clip HardSigmoid")) fail("its activation is \"{}\"", activation);
  if (activation == "Clip")
    return emit::clip(editor, y, editor.model().known_type(node.inputs[0]), parameters[0], parameters[1]);
  return editor.add(activation, {y},
                    {onnx::float_attribute("alpha", parameters[0]), onnx::float_attribute("beta", parameters[1])});
}

/// Of the integers at `input`, whose scale and zero point are the next two inputs.
std::string dequantized(Editor& editor, const Node& node, size_t input, int64_t axis) {
  const Names inputs = {node.inputs[input], node.inputs[input + 1], node.inputs[input + 2]};
  if (editor.model().known_value(inputs[1]).count() == 1) return editor.add("DequantizeLinear", inputs);
  if (editor.opset() >= 13) return editor.add("DequantizeLinear", inputs, {onnx::int_attribute("axis", axis)});
  const Tensor integers = editor.model().known_value(inputs[0]);
  const std::vector<double> scales = to_vector<double>(editor.model().known_value(inputs[1]));
  const Channels channels = Channels::of(integers.shape(), axis, std::ssize(scales));
  const Tensor distances = centred(integers, channels, zero_points_of(editor.model(), node, input + 1));
  return editor.constant(
      converted(scaled(distances, channels, scales, std::vector<double>(scales.size())), DataType::float32));
}

std::string quantized(Editor& editor, const Node& node, const std::string& x, size_t scale_input) {
  return editor.add("QuantizeLinear", {x, node.inputs[scale_input], node.inputs[scale_input + 1]});
}

std::string quantized_conv(Editor& editor, const Node& node) {
  const ModelIndex& model = editor.model();
  Names inputs = {dequantized(editor, node, 0, 1), dequantized(editor, node, 3, 0)};
  if (!node.inputs[8].empty()) {
    const Tensor bias = converted(model.known_value(node.inputs[8]), DataType::float32);
    std::vector<double> scales = to_vector<double>(model.known_value(node.inputs[4]));
    for (double& scale : scales) scale *= model.known_number<double>(node.inputs[1]);
    inputs.push_back(editor.constant(
        scaled(bias, Channels::of(bias.shape(), 0, std::ssize(scales)), scales, std::vector<double>(scales.size()))));
  }
  return quantized(editor, node, editor.add("Conv", inputs, node.attributes), 6);
}

/// The float operator has the name that follows "QLinear".
std::string quantized_binary(Editor& editor, const Node& node) {
  const Names inputs = {dequantized(editor, node, 0, -2), dequantized(editor, node, 3, -1)};
  return quantized(editor, node, editor.add(node.op_type.substr(std::string_view("QLinear").size()), inputs), 6);
}

std::string quantized_unary(Editor& editor, const Node& node) {
  if (int_of(node, "channels_last", 0) != 0) fail("its channels come last");
  Node plain = node;
  erase_attribute(plain, "channels_last");
  const std::string x = dequantized(editor, node, 0, 1);
  return quantized(editor, node,
                   editor.add(node.op_type.substr(std::string_view("QLinear").size()), {x}, plain.attributes), 3);
}

std::string quantized_concat(Editor& editor, const Node& node) {
  Names parts;
  for (size_t input = 2; input < node.inputs.size(); input += 3) parts.push_back(dequantized(editor, node, input, 1));
  return quantized(editor, node, emit::concat(editor, parts, int_of(node, "axis", 1)), 0);
}

}  // namespace

Decompositions layer_decompositions() {
  return {{"GlobalAveragePool", global_pool},
          {"GlobalMaxPool", global_pool},
          {"GroupNormalization", group_normalization},
          {"InstanceNormalization", instance_normalization},
          {"LayerNormalization", layer_normalization},
          {"LpNormalization", lp_normalization},
          {"LpPool", lp_pool},
          {"MeanVarianceNormalization", mean_variance_normalization},
          {"QLinearConv", quantized_conv},
          {"QLinearMatMul", quantized_binary},
          {"RMSNormalization", layer_normalization},
          {"com.microsoft.FusedConv", fused_conv},
          {"com.microsoft.QLinearAdd", quantized_binary},
          {"com.microsoft.QLinearConcat", quantized_concat},
          {"com.microsoft.QLinearGlobalAveragePool", quantized_unary},
          {"com.microsoft.QLinearLeakyRelu", quantized_unary},
          {"com.microsoft.QLinearMul", quantized_binary},
          {"com.microsoft.QLinearSigmoid", quantized_unary}};
}

}  // namespace kiln::doctor
