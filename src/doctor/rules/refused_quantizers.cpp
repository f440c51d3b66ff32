// Valid Q/DQ nodes that TensorRT refuses: it takes only signed bytes without a zero point, by channel only on weights.

#include "doctor/rules.h"
#include "edit/emit.h"
#include "edit/quantizers.h"

namespace kiln::doctor {
namespace {

constexpr double uint8_middle = 128;

bool are_zero(const Numbers& values) {
  return std::all_of(values.begin(), values.end(), [](double value) { return value == 0; });
}

std::optional<DataType> integer_type(const ModelIndex& model, const Quantizer& quantizer) {
  return model.type(quantizer.quantize != nullptr ? quantizer.quantize->outputs[0] : quantizer.first().inputs[0]);
}

/// Gives each node a zero point of signed zeros.
void write_zero_points(Editor& editor, const Quantizer& quantizer, const Shape& shape) {
  const std::string zeros = editor.constant(Tensor(DataType::int8, shape), quantizer.first().inputs[2]);
  for (const Node* node : quantizer.nodes()) {
    Node& edited = editor.edit(*node);
    edited.inputs.resize(2);
    edited.inputs.push_back(zeros);
    erase_attribute(edited, "output_dtype");
  }
  for (const std::string& name : quantizer.integers) editor.forget(name);
}

void fold(Editor& editor, const Quantizer& quantizer) {
  require_matched(editor.model(), quantizer);
  for (const Node* node : quantizer.dequantizes) {
    editor.replace(*node, {editor.constant(editor.model().known_value(node->outputs[0]), node->outputs[0])});
  }
}

/// Weights stay integers if a signed byte holds each one's distance from the zero point.
void centre_weights(Editor& editor, const Quantizer& quantizer) {
  const ModelIndex& model = editor.model();
  const Node& first = quantizer.first();
  const Channels channels = channels_of(model, first);
  const Tensor integers = model.known_value(quantizer.quantize != nullptr ? first.outputs[0] : first.inputs[0]);
  const Tensor distances = centred(integers, channels, zero_points_of(model, first));
  const Extremes extremes = extremes_of(distances);
  if (extremes.least < -uint8_middle || extremes.most >= uint8_middle) return fold(editor, quantizer);
  require_matched(model, quantizer);
  const Tensor scale = model.known_value(first.inputs[1]);
  const Tensor weights = quantizer.quantize == nullptr
                             ? converted(distances, DataType::int8)
                             : converted(scaled(distances, channels, to_vector<double>(scale), Numbers(channels.count)),
                                         model.known_type(first.inputs[0]));
  write_zero_points(editor, quantizer, scale.shape());
  editor.edit(first).inputs[0] = editor.constant(weights, first.inputs[0]);
}

/// Moves zero points, and scales by channel, into arithmetic around a plain pair. The values stay as they were.
void centre_activations(Editor& editor, const Quantizer& quantizer, const Numbers& points) {
  const ModelIndex& model = editor.model();
  require_matched(model, quantizer);
  if (quantizer.quantize == nullptr) fail("its integers come from no QuantizeLinear");
  const Node& quantize = *quantizer.quantize;
  const Channels channels = channels_of(model, quantize);
  const bool is_by_channel = channels.count > 1;
  if (is_by_channel && !quantizer.is_direct) fail("its integers are moved before they are dequantized");
  const DataType type = model.known_type(quantize.inputs[0]);
  const Tensor scale = model.known_value(quantize.inputs[1]);
  Numbers shifts = to_vector<double>(scale);
  for (size_t channel = 0; channel < shifts.size(); ++channel) shifts[channel] *= points[channel];
  const std::string shift = editor.constant(tensor_of(type, channels.shape, shifts));
  const std::string steps = editor.constant(converted(scale, type).reshaped(channels.shape));
  const std::string plain_scale = is_by_channel ? emit::scalar(editor, scale.type(), 1) : quantize.inputs[1];

  std::string input = are_zero(points) ? quantize.inputs[0] : editor.add("Add", {quantize.inputs[0], shift});
  if (is_by_channel) input = editor.add("Div", {input, steps});
  write_zero_points(editor, quantizer, is_by_channel ? Shape() : scale.shape());
  Node& edited = editor.edit(quantize);
  edited.inputs = {input, plain_scale, edited.inputs[2]};
  erase_attribute(edited, "axis");
  if (are_zero(points) && !is_by_channel) return;
  for (const Node* node : quantizer.dequantizes) {
    editor.move_to(node);
    std::string result = editor.add("DequantizeLinear", {node->inputs[0], plain_scale, edited.inputs[2]});
    if (is_by_channel) result = editor.add("Mul", {result, steps});
    if (!are_zero(points)) result = editor.add("Sub", {result, shift});
    editor.replace(*node, {result});
  }
}

constexpr std::string_view requantize =
    "quantize again with symmetric INT8 (ONNX Runtime: QInt8, ActivationSymmetric, QuantizeBias off)";

/// Returns whether it found a fault.
bool check_integers(ReleaseChecker& checker, const Quantizer& quantizer, DataType type, bool is_weights) {
  const ModelIndex& model = checker.model;
  const Node& first = quantizer.first();
  if (type != DataType::int8 && type != DataType::uint8) {
    Fault& fault = checker
                       .report("quantized-type", Severity::error, &first,
                               fmt::format("its integers are {}{}, and TensorRT quantizes to int8", name_of(type),
                                           type == DataType::int32 ? ", as ONNX Runtime stores a bias" : ""))
                       .tensorrt_logs("only activation types allowed as input to this layer")
                       .remedy(std::string(requantize));
    if (is_weights)
      fault.repaired_by("store the values as floats", [quantizer](Editor& editor) { fold(editor, quantizer); });
    return true;
  }
  Numbers points = zero_points_of(model, first);
  for (double& point : points) point -= type == DataType::uint8 ? uint8_middle : 0;
  const bool is_by_channel = !is_weights && points.size() > 1;
  if (type == DataType::int8 && are_zero(points) && !is_by_channel) return false;

  Fault& fault =
      !are_zero(points) ? checker.report("zero-point", Severity::error, &first,
                                         "its zero point is off centre, and TensorRT quantizes symmetrically")
      : is_by_channel   ? checker.report("activation-by-channel", Severity::error, &first,
                                         "it scales an activation by channel, which TensorRT allows only for weights")
                        : checker.report("quantized-type", Severity::error, &first,
                                         "its integers are uint8, and TensorRT quantizes to int8");
  if (!are_zero(zero_points_of(model, first))) fault.tensorrt_logs("Assertion failed: shiftIsAllZeros(zeroPoint)");
  fault.remedy(std::string(requantize));
  if (is_weights) {
    fault.repaired_by("centre the weights on zero, as floats where int8 cannot hold them",
                      [quantizer](Editor& editor) { centre_weights(editor, quantizer); });
  } else {
    fault.repaired_by(are_zero(points) && !is_by_channel ? "use int8, which gives the same values"
                                                         : "put the difference into arithmetic around a plain pair; "
                                                           "the values stay, but the next layer loses INT8's speed",
                      [quantizer, points](Editor& editor) { centre_activations(editor, quantizer, points); });
  }
  return true;
}

void check_form(ReleaseChecker& checker, const Quantizer& quantizer) {
  const Node& first = quantizer.first();
  const Shape shape = checker.model.known_value(first.inputs[1]).shape();
  const std::vector<const Node*> nodes = quantizer.nodes();
  const auto any = [&](auto test) { return std::any_of(nodes.begin(), nodes.end(), test); };
  if (element_count(shape) > 1 && checker.is_before({8, 0})) {
    checker
        .report("weights-by-channel", Severity::error, &first,
                checker.tensorrt() + " does not take opset 13's scales by channel")
        .tensorrt_logs("Assertion failed: K == scale.count()")
        .repaired_by("store the rounded weights as floats; the values stay, but the layer loses INT8's speed",
                     [quantizer](Editor& editor) { fold(editor, quantizer); });
  } else if (checker.is_before({9, 0}) && any([](const Node* node) { return node->inputs[2].empty(); })) {
    checker
        .report("missing-zero-point", Severity::error, &first, checker.tensorrt() + " needs the zero point as an input")
        .repaired_by("add a zero point of 0",
                     [quantizer, shape](Editor& editor) { write_zero_points(editor, quantizer, shape); });
  } else if (element_count(shape) > 1 && any([](const Node* node) { return node->attribute("axis") == nullptr; })) {
    checker
        .report("missing-axis", Severity::error, &first,
                "it has a scale for each channel and no axis: ONNX then means axis 1, and TensorRT takes 0")
        .repaired_by("write the axis", [nodes](Editor& editor) {
          for (const Node* node : nodes) editor.edit(*node).set(onnx::int_attribute("axis", int_of(*node, "axis", 1)));
        });
  }
}

}  // namespace

void find_refused_quantizers(ReleaseChecker& checker) {
  if (!checker.release) return;
  const ModelIndex& model = checker.model;
  for (const Quantizer& quantizer : quantizers_of(model)) {
    const Node& first = quantizer.first();
    const std::optional<DataType> type = integer_type(model, quantizer);
    if (!type || model.import_fault(first) != nullptr || int_of(first, "block_size", 0) != 0) continue;
    if (model.is_opaque(first.inputs[1]) || model.is_opaque(first.inputs[2])) continue;
    const Tensor scale = model.folded(first.inputs[1]);
    const Tensor zero_point = first.inputs[2].empty() ? scale : model.folded(first.inputs[2]);
    if (!scale || !zero_point || scale.count() != zero_point.count()) {
      checker
          .report("computed-scale", Severity::error, &first,
                  "TensorRT needs a constant scale and zero point, of equal length")
          .remedy("quantize statically, with calibration data");
    } else if (!is_float8(*type) &&
               !check_integers(checker, quantizer, *type,
                               model.is_stored(first.inputs[0]) || model.folded(first.inputs[0]))) {
      check_form(checker, quantizer);
    }
  }
}

}  // namespace kiln::doctor
