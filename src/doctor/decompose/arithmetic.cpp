#include <cmath>
#include <numbers>

#include "doctor/bounds.h"
#include "doctor/decompose/decompositions.h"
#include "edit/emit.h"

namespace kiln::doctor {
namespace {

/// Arithmetic in the type of a node's first input.
struct Terms {
  Editor& editor;
  std::string x;

  Terms(Editor& target, const Node& node) : editor(target), x(node.inputs[0]) {}
  DataType type() const { return editor.model().known_type(x); }
  std::string number(double value) const { return emit::scalar(editor, type(), value); }
  std::string op(const std::string& op_type, Names inputs) const { return editor.add(op_type, std::move(inputs)); }
  std::string with(const std::string& op_type, const std::string& a, double b) const {
    return op(op_type, {a, number(b)});
  }
  /// 1 where the comparison holds, else 0.
  std::string test(const std::string& comparison, const std::string& a, double b) const {
    return emit::cast(editor, with(comparison, a, b), type());
  }
  std::string sign(const std::string& a) const { return op("Sub", {test("Greater", a, 0), test("Less", a, 0)}); }
};

std::string or_equal(Editor& editor, const Node& node) {
  const std::string strictly = editor.add(is(&node, "GreaterOrEqual") ? "Greater" : "Less", node.inputs);
  return editor.add("Or", {strictly, editor.add("Equal", node.inputs)});
}

std::string exclusive_or(Editor& editor, const Node& node) {
  return editor.add("And", {editor.add("Or", node.inputs), editor.add("Not", {editor.add("And", node.inputs)})});
}

std::string hard_swish(Editor& editor, const Node& node) {
  const Terms terms(editor, node);
  const Attributes slope = {onnx::float_attribute("alpha", 1.0F / 6), onnx::float_attribute("beta", 0.5F)};
  return terms.op("Mul", {terms.x, editor.add("HardSigmoid", {terms.x}, slope)});
}

std::string mish(Editor& editor, const Node& node) {
  const Terms terms(editor, node);
  return terms.op("Mul", {terms.x, terms.op("Tanh", {terms.op("Softplus", {terms.x})})});
}

std::string swish(Editor& editor, const Node& node) {
  const Terms terms(editor, node);
  const float alpha = float_of(node, "alpha", node.op_type == "QuickGelu" ? 1.702F : 1);
  return terms.op("Mul", {terms.x, terms.op("Sigmoid", {alpha == 1 ? terms.x : terms.with("Mul", terms.x, alpha)})});
}

std::string gelu(Editor& editor, const Node& node) {
  const Terms terms(editor, node);
  const std::string x = node.inputs[1].empty() ? terms.x : terms.op("Add", node.inputs);
  std::string curve;
  if (node.op_type == "FastGelu" || string_of(node, "approximate", "none") == "tanh") {
    const std::string cubic =
        terms.op("Mul", {x, terms.with("Add", terms.with("Mul", terms.op("Mul", {x, x}), 0.044715), 1)});
    curve = terms.op("Tanh", {terms.with("Mul", cubic, std::sqrt(2 / std::numbers::pi))});
  } else {
    curve = terms.op("Erf", {terms.with("Div", x, std::numbers::sqrt2)});
  }
  return terms.with("Mul", terms.op("Mul", {x, terms.with("Add", curve, 1)}), 0.5);
}

std::string celu(Editor& editor, const Node& node) {
  const Terms terms(editor, node);
  const float alpha = float_of(node, "alpha", 1);
  if (alpha <= 0) fail("alpha is not positive");
  return terms.with("Mul", terms.op("Elu", {terms.with("Div", terms.x, alpha)}), alpha);
}

std::string shrink(Editor& editor, const Node& node) {
  const Terms terms(editor, node);
  const float bias = float_of(node, "bias", 0), limit = float_of(node, "lambd", 0.5F);
  return terms.op("Add", {terms.op("Mul", {terms.with("Add", terms.x, bias), terms.test("Less", terms.x, -limit)}),
                          terms.op("Mul", {terms.with("Sub", terms.x, bias), terms.test("Greater", terms.x, limit)})});
}

std::string sign(Editor& editor, const Node& node) { return Terms(editor, node).sign(node.inputs[0]); }

/// Halves go to the even neighbour.
std::string round(Editor& editor, const Node& node) {
  const Terms terms(editor, node);
  const std::string below = terms.op("Floor", {terms.x}), rest = terms.op("Sub", {terms.x, below});
  const std::string is_odd =
      terms.op("Sub", {below, terms.with("Mul", terms.op("Floor", {terms.with("Mul", below, 0.5)}), 2)});
  const std::string step =
      terms.op("Add", {terms.test("Greater", rest, 0.5), terms.op("Mul", {terms.test("Equal", rest, 0.5), is_odd})});
  return terms.op("Add", {below, step});
}

std::string is_nan(Editor& editor, const Node& node) {
  return editor.add("Not", {editor.add("Equal", {node.inputs[0], node.inputs[0]})});
}

std::string is_infinite(Editor& editor, const Node& node) {
  const Terms terms(editor, node);
  const bool above = int_of(node, "detect_positive", 1) != 0, below = int_of(node, "detect_negative", 1) != 0;
  if (!above && !below) return terms.op("Less", {terms.x, terms.x});
  const double infinity = std::numeric_limits<double>::infinity();
  return terms.with("Equal", above && below ? terms.op("Abs", {terms.x}) : terms.x, above ? infinity : -infinity);
}

std::string modulo(Editor& editor, const Node& node) {
  const Terms terms(editor, node);
  if (is_float(terms.type()) && int_of(node, "fmod", 0) == 0) fail("it takes floats without `fmod`");
  const std::string divisor = node.inputs[1];
  // Integer division rounds toward zero, so this has the sign of the dividend.
  const auto remainder = [&](const std::string& dividend) {
    std::string quotient = terms.op("Div", {dividend, divisor});
    if (is_float(terms.type()))
      quotient = terms.op("Mul", {terms.op("Floor", {terms.op("Abs", {quotient})}), terms.sign(quotient)});
    return terms.op("Sub", {dividend, terms.op("Mul", {quotient, divisor})});
  };
  const Bounds bounds(editor.model());
  const auto is_unsigned = [&](const std::string& name) {
    return bounds.of(name).value_or(Interval{-1, 0}).least >= 0;
  };
  const std::string plain = remainder(terms.x);
  if (int_of(node, "fmod", 0) != 0 || (is_unsigned(terms.x) && is_unsigned(divisor))) return plain;
  return remainder(terms.op("Add", {plain, divisor}));
}

std::string cast_like(Editor& editor, const Node& node) {
  return emit::cast(editor, node.inputs[0], editor.model().known_type(node.inputs[1]));
}

}  // namespace

Decompositions arithmetic_decompositions() {
  return {{"CastLike", cast_like},
          {"Celu", celu},
          {"Gelu", gelu},
          {"GreaterOrEqual", or_equal},
          {"HardSwish", hard_swish},
          {"IsInf", is_infinite},
          {"IsNaN", is_nan},
          {"LessOrEqual", or_equal},
          {"Mish", mish},
          {"Mod", modulo},
          {"Round", round},
          {"Shrink", shrink},
          {"Sign", sign},
          {"Swish", swish},
          {"Xor", exclusive_or},
          {"com.microsoft.BiasGelu", gelu},
          {"com.microsoft.FastGelu", gelu},
          {"com.microsoft.Gelu", gelu},
          {"com.microsoft.QuickGelu", swish}};
}

}  // namespace kiln::doctor
