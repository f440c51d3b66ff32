// Quantization scales that are zero, negative or not finite.

#include <cmath>

#include "base/text.h"
#include "edit/quantizers.h"
#include "repair/checker.h"

namespace kiln::repair {
namespace {

bool is_usable(double scale) { return scale > 0 && std::isfinite(scale); }
bool is_zero(double scale) { return scale == 0; }
bool is_negative(double scale) { return scale < 0 && std::isfinite(scale); }
bool is_lost(double scale) { return !std::isfinite(scale); }
int64_t count_of(const Numbers& scales, bool (*test)(double)) {
  return std::count_if(scales.begin(), scales.end(), test);
}

/// Empty for a sound scale, and for one that is not constant.
Numbers faulty_scales(const ModelIndex& model, const std::string& name) {
  const Tensor value = model.folded(name);
  if (!value) return {};
  Numbers scales = to_vector<double>(value);
  return count_of(scales, is_usable) == value.count() ? Numbers() : scales;
}

Fault& report_scales(Checker& checker, const Node& node, const Numbers& scales) {
  Names kinds;
  const auto tell = [&](bool (*test)(double), std::string_view kind) {
    const int64_t count = count_of(scales, test);
    if (count == 0) return;
    kinds.push_back(scales.size() == 1 ? fmt::format("its scale is {}", kind)
                                       : fmt::format("{} of its {} scales {} {}", count, scales.size(),
                                                     count == 1 ? "is" : "are", kind));
  };
  tell(is_zero, "zero");
  tell(is_negative, "negative");
  tell(is_lost, "NaN or infinite");
  return checker.report("bad-scale", Severity::error, &node, joined(kinds, " and "))
      .tensorrt_logs("Assertion failed: scaleAllPositive && \"Scale coefficients must all be positive\"")
      .remedy("calibrate the model again, on data that reaches this tensor");
}

std::string describe_action(const Numbers& scales, std::string_view for_zero, std::string_view for_lost) {
  Names actions;
  if (count_of(scales, is_zero) > 0) actions.emplace_back(for_zero);
  if (count_of(scales, is_negative) > 0) actions.emplace_back("use the magnitude of each negative scale");
  if (count_of(scales, is_lost) > 0) actions.emplace_back(for_lost);
  return joined(actions, ", and ");
}

/// A channel that holds only zeros may have any scale, so it gets one that is as safe in FP16 as its neighbours'.
Numbers made_positive(Numbers scales) {
  double largest = 0;
  for (const double scale : scales) largest = std::max(largest, is_lost(scale) ? 0 : std::abs(scale));
  for (double& scale : scales) scale = is_usable(std::abs(scale)) ? std::abs(scale) : largest > 0 ? largest : 1;
  return scales;
}

/// Integer q under a negative scale is `mirror - q` under its magnitude.
double mirror_for(DataType type, double zero_point) {
  if (type == DataType::uint8) return 255;
  if (type == DataType::uint16) return 65535;
  return zero_point == 0 ? 0 : -1;
}

/// Gives `nodes` positive scales at input `place`, and mirrors the zero points of those that were negative.
void write_scales(Editor& editor, const std::vector<const Node*>& nodes, size_t place, const Numbers& scales) {
  const ModelIndex& model = editor.model();
  const Node& first = *nodes.back();
  const auto write = [&](size_t input, const Numbers& values) {
    const Tensor old = model.known_value(first.inputs[input]);
    const Shape shape = old.count() == std::ssize(values) ? old.shape() : Shape{std::ssize(values)};
    const std::string name = editor.constant(tensor_of(old.type(), shape, values), first.inputs[input]);
    for (const Node* node : nodes) {
      if (!node->inputs[input].empty()) editor.edit(*node).inputs[input] = name;
    }
  };
  if (count_of(scales, is_negative) > 0 && !first.inputs[place + 1].empty()) {
    Numbers points = zero_points_of(model, first, place);
    const DataType type = model.known_type(first.inputs[place + 1]);
    for (size_t channel = 0; channel < points.size(); ++channel) {
      if (is_negative(scales[channel])) points[channel] = mirror_for(type, points[channel]) - points[channel];
    }
    write(place + 1, points);
  }
  write(place, made_positive(scales));
}

void require_sign_free(const ModelIndex& model, const Node& node, size_t zero_input, const std::string& integers,
                       const Numbers& scales) {
  const DataType type = model.known_type(integers);
  if (count_of(scales, is_negative) > 0 && node.inputs[zero_input].empty() && mirror_for(type, 0) != 0) {
    fail("unsigned integers under a negative scale need a zero point");
  }
}

void repair_pair(Editor& editor, const Quantizer& quantizer, Numbers scales) {
  const ModelIndex& model = editor.model();
  const Node& quantize = *quantizer.quantize;
  const Tensor weights = model.folded(quantize.inputs[0]);
  if (!weights && count_of(scales, is_lost) > 0) return remove_quantizer(editor, quantizer);
  require_matched(model, quantizer);
  require_sign_free(model, quantize, 2, quantize.outputs[0], scales);
  const Channels channels = channels_of(model, quantize);
  Numbers is_alive;
  for (const double scale : scales) is_alive.push_back(is_zero(scale) ? 0 : 1);

  std::string input = quantize.inputs[0];
  if (weights) {
    const Tensor cleared = scaled(weights, channels, is_alive, Numbers(scales.size()));
    const Numbers magnitudes = channel_magnitudes(cleared, channels), points = zero_points_of(model, quantize);
    for (size_t channel = 0; channel < scales.size(); ++channel) {
      if (!is_lost(scales[channel])) continue;
      if (is_lost(magnitudes[channel])) fail("the weights are not finite either");
      const bool is_unsigned = model.known_type(quantize.outputs[0]) == DataType::uint8;
      if (points[channel] != (is_unsigned ? int8_steps + 1 : 0)) fail("its zero point is off centre");
      scales[channel] = magnitudes[channel] / int8_steps;
    }
    input = editor.constant(cleared, input);
  } else if (count_of(scales, is_zero) > 0) {
    input = editor.add("Mul", {input, editor.constant(tensor_of(model.known_type(input), channels.shape, is_alive))});
  }
  write_scales(editor, quantizer.nodes(), 1, scales);
  editor.edit(quantize).inputs[0] = input;
}

/// Where a node reads stored integers. Their scale and zero point are the next two inputs.
struct StoredWeights {
  size_t input = 0;
  int64_t axis = 0;
};

void repair_stored(Editor& editor, const Node& node, StoredWeights place, const Numbers& scales) {
  const ModelIndex& model = editor.model();
  const std::string& name = node.inputs[place.input];
  const Tensor integers = model.known_value(name);
  require_sign_free(model, node, place.input + 2, name, scales);
  const Channels channels = Channels::of(integers.shape(), place.axis, std::ssize(scales));
  const Numbers points = zero_points_of(model, node, place.input + 1);
  const Numbers magnitudes = channel_magnitudes(centred(integers, channels, points), channels);
  Numbers factors, offsets;
  for (size_t channel = 0; channel < scales.size(); ++channel) {
    const double scale = scales[channel];
    if (is_lost(scale) && magnitudes[channel] != 0)
      fail("only the scale could tell what the stored integers stand for");
    factors.push_back(is_usable(scale) ? 1 : is_negative(scale) ? -1 : 0);
    offsets.push_back(is_usable(scale)     ? 0
                      : is_negative(scale) ? mirror_for(integers.type(), points[channel])
                                           : points[channel]);
  }
  // The bias of QLinearConv counts in the weights' scale.
  constexpr size_t bias_input = 8;
  if (const std::string bias = node.inputs[bias_input]; !bias.empty()) {
    const Tensor old = model.known_value(bias);
    const Tensor value = scaled(old, Channels::of(old.shape(), 0, channels.count), factors, Numbers(scales.size()));
    editor.edit(node).inputs[bias_input] = editor.constant(value, bias);
  }
  write_scales(editor, {&node}, place.input + 1, scales);
  editor.edit(node).inputs[place.input] = editor.constant(scaled(integers, channels, factors, offsets), name);
}

constexpr std::string_view clear_weights =
    "give each dead channel a positive scale and the zero weights that training saw";

void report_stored(Checker& checker, const Node& node, StoredWeights place) {
  const Numbers scales = faulty_scales(checker.model, node.inputs[place.input + 1]);
  if (scales.empty()) return;
  report_scales(checker, node, scales)
      .repaired_by(describe_action(scales, clear_weights, "give each empty channel a positive scale"),
                   [&node, place, scales](Editor& editor) { repair_stored(editor, node, place, scales); });
}

void report_pair(Checker& checker, const Quantizer& quantizer) {
  const Numbers scales = faulty_scales(checker.model, quantizer.quantize->inputs[1]);
  if (scales.empty()) {
    for (const Node* node : quantizer.dequantizes) {
      if (const Numbers own = faulty_scales(checker.model, node->inputs[1]); !own.empty())
        report_scales(checker, *node, own);
    }
    return;
  }
  std::string action = describe_action(scales, clear_weights, "take each lost scale from its weights");
  if (!checker.model.folded(quantizer.quantize->inputs[0])) {
    action = count_of(scales, is_lost) > 0
                 ? "leave the tensor in floating point"
                 : describe_action(scales, "give it a positive scale and the zeros that training saw", "");
  }
  report_scales(checker, *quantizer.quantize, scales).repaired_by(action, [quantizer, scales](Editor& editor) {
    repair_pair(editor, quantizer, scales);
  });
}

}  // namespace

void find_bad_scales(Checker& checker) {
  for (const Quantizer& quantizer : quantizers_of(checker.model)) {
    if (quantizer.quantize != nullptr) {
      report_pair(checker, quantizer);
    } else {
      report_stored(checker, quantizer.first(), {.input = 0, .axis = int_of(quantizer.first(), "axis", 1)});
    }
  }
  for (const Node* node : checker.model.nodes()) {
    if (!is(node, "QLinearConv QLinearMatMul")) continue;
    report_stored(checker, *node, {.input = 3, .axis = is(node, "QLinearConv") ? 0 : -1});
    for (const size_t input : {1, 6}) {
      if (const Numbers scales = faulty_scales(checker.model, node->inputs[input]); !scales.empty())
        report_scales(checker, *node, scales);
    }
  }
}

}  // namespace kiln::repair
