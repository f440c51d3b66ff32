#include <limits>

#include "ops/import/activation.h"
#include "ops/import/table.h"
#include "ops/support.h"

namespace kiln::importing {
namespace {

/// Before opset 7, the second operand could line up with the first at any axis.
Term second_operand(OnnxNode& node) {
  const Term a = node.input(0);
  const Term b = node.input(1);
  if (!node.flag("broadcast") || !node.has("axis")) return b;
  return b.reshape(joined(b.shape(), Shape(std::max(a.rank() - node.axis(a, 0) - b.rank(), 0), 1)));
}

template <ScalarOp op>
Terms unary(OnnxNode& node) {
  return {node.input().map(op)};
}

/// Integers are whole already.
template <ScalarOp op>
Terms rounding(OnnxNode& node) {
  return {is_float(node.input().type()) ? node.input().map(op) : node.input()};
}

template <ScalarOp op>
Terms binary(OnnxNode& node) {
  return {combine(op, node.input(), second_operand(node))};
}

template <ScalarOp op>
Terms swapped(OnnxNode& node) {
  return {combine(op, second_operand(node), node.input())};
}

template <ScalarOp op>
Terms variadic(OnnxNode& node) {
  Term total = node.input();
  for (int i = 1; i < node.input_count(); ++i) total = combine(op, total, node.input(i));
  return {total};
}

Terms mean(OnnxNode& node) { return {variadic<ScalarOp::add>(node)[0] / node.input_count()}; }

Terms power(OnnxNode& node) {
  const Term base = node.input();
  const Term exponent = second_operand(node);
  const bool needs_fractions = !is_float(base.type()) && is_float(exponent.type());
  const DataType type = needs_fractions ? DataType::float64 : base.type();
  return {combine(ScalarOp::pow, base.cast(type), exponent.cast(type)).cast(base.type())};
}

Terms modulo(OnnxNode& node) {
  return {combine(node.flag("fmod") ? ScalarOp::fmod : ScalarOp::mod, node.input(0), node.input(1))};
}

Terms bit_shift(OnnxNode& node) {
  const bool left = node.choice("direction", {"LEFT", "RIGHT"}) == 0;
  return {combine(left ? ScalarOp::shift_left : ScalarOp::shift_right, node.input(0), node.input(1))};
}

Terms bitwise_not(OnnxNode& node) {
  const Term all_bits = constant(node.graph(), make_tensor<int64_t>({}, {-1}));
  return {combine(ScalarOp::bit_xor, node.input(), all_bits.cast(node.input().type()))};
}

Terms where(OnnxNode& node) { return {either(node.input(0), node.input(1), node.input(2))}; }

Terms is_infinite(OnnxNode& node) {
  const Term x = node.input();
  require_float(x.tensor_type());
  const auto matches = [&](std::string_view wanted, double sign) {
    using Limits = std::numeric_limits<double>;
    return equal_to(x, x.like(node.flag(wanted, true) ? sign * Limits::infinity() : Limits::quiet_NaN()));
  };
  return {combine(ScalarOp::bit_or, matches("detect_positive", 1), matches("detect_negative", -1))};
}

Terms clip_between(OnnxNode& node) {
  Term x = node.input();
  const auto bound = [&](std::string_view name, int index) {
    if (node.has(name)) return x.like(node.real(name));
    const Term given = node.optional_input(index);
    return given && given.count() > 0 ? given.reshape({}).cast(x.type()) : Term();
  };
  const Term low = bound("min", 1);
  const Term high = bound("max", 2);
  if (x.type() == DataType::float32 && (!low || low.constant()) && (!high || high.constant())) {
    using Limits = std::numeric_limits<float>;
    const auto number = [](Term term, float absent) { return term ? to_vector<float>(term.constant())[0] : absent; };
    if (!high && number(low, 1) == 0) return {x.map(ScalarOp::relu)};
    return {x.map(ScalarOp::clip, number(low, Limits::lowest()), number(high, Limits::max()))};
  }
  if (low) x = maximum(x, low);
  return {high ? minimum(x, high) : x};
}

Terms parametric_relu(OnnxNode& node) {
  constexpr int64_t first_opset_with_broadcasting = 7;
  const Term x = node.input(0);
  Term slope = node.input(1);
  if (slope.single_value() && x.type() == DataType::float32) {
    return {x.map(ScalarOp::leaky_relu, to_vector<float>(slope.constant())[0])};
  }
  if (node.opset() < first_opset_with_broadcasting && slope.rank() == 1 && x.rank() > 1) {
    slope = slope.along_axis(1, x.rank());
  }
  return {either(less_than(x, x.like(0)), x * slope, x)};
}

Terms leaky(OnnxNode& node) { return {node.input().map(ScalarOp::leaky_relu, node.real("alpha", 0.01F))}; }

Terms exponential_linear(OnnxNode& node) { return {node.input().map(ScalarOp::elu, node.real("alpha", 1))}; }

Terms selu(OnnxNode& node) {
  return {node.input().map(ScalarOp::elu, node.real("alpha", 1.6732632F)) * node.real("gamma", 1.050701F)};
}

Terms celu(OnnxNode& node) {
  const Term x = node.input();
  const float alpha = node.real("alpha", 1);
  return {maximum(x, x.like(0)) + minimum(((x / alpha).map(ScalarOp::exp) - 1) * alpha, x.like(0))};
}

Terms piecewise_sigmoid(OnnxNode& node) {
  return {node.input().map(ScalarOp::hard_sigmoid, node.real("alpha", 0.2F), node.real("beta", 0.5F))};
}

Terms thresholded(OnnxNode& node) { return {thresholded_relu(node.input(), node.real("alpha", 1))}; }

Terms soft_sign(OnnxNode& node) { return {softsign(node.input())}; }

Terms shrink(OnnxNode& node) {
  const Term x = node.input().cast(is_float(node.input().type()) ? node.input().type() : DataType::float32);
  const Term beyond = less_than(x.like(node.real("lambd", 0.5F)), x.map(ScalarOp::abs));
  return {either(beyond, x - x.map(ScalarOp::sign) * node.real("bias", 0), x.like(0)).cast(node.input().type())};
}

Term swish_of(Term x, float alpha) {
  return alpha == 1 ? x.map(ScalarOp::silu) : x * (x * alpha).map(ScalarOp::sigmoid);
}

Terms swish(OnnxNode& node) { return {swish_of(node.input(), node.real("alpha", 1))}; }

Terms quick_gelu(OnnxNode& node) { return {swish_of(node.input(), node.real("alpha", 1.702F))}; }

Terms gaussian_linear(OnnxNode& node) {
  return {node.input().map(node.choice("approximate", {"none", "tanh"}) == 0 ? ScalarOp::gelu : ScalarOp::gelu_tanh)};
}

template <ScalarOp op>
Terms after_bias(OnnxNode& node) {
  const Term bias = node.optional_input(1);
  return {(bias ? node.input() + bias : node.input()).map(op)};
}

template <Terms (*activation)(OnnxNode&)>
Terms gated(OnnxNode& node) {
  return {activation(node)[0] * node.input(1)};
}

Terms cast_to(OnnxNode& node, DataType type) {
  node.ignore({"round_mode"});
  const bool saturates = node.flag("saturate", true);
  if (type == node.declared_type(0)) return {node.input()};
  return node.converted_result(node.input(), type, saturates);
}

Terms cast_as_told(OnnxNode& node) { return cast_to(node, onnx::data_type_from_code(node.integer("to"))); }

Terms cast_like(OnnxNode& node) { return cast_to(node, node.declared_type(1)); }

Terms image_scaler(OnnxNode& node) {
  const Term x = node.input() * node.real("scale", 1);
  if (!node.has("bias")) return {x};
  return {x + constant(node.graph(), node.tensor("bias")).cast(x.type()).along_axis(1, x.rank())};
}

Terms identity(OnnxNode& node) { return {node.input()}; }

Terms dropout(OnnxNode& node) {
  node.ignore({"ratio", "seed"});
  if (node.integer_input(2, 0) != 0 && node.real_input(1, 0.5) != 0) {
    throw Error("training mode is not supported", "call model.eval() before exporting");
  }
  const Term x = node.input();
  if (!node.has_output(1)) return {x};
  constexpr int64_t first_opset_with_boolean_mask = 10;
  const DataType mask = node.opset() < first_opset_with_boolean_mask ? x.type() : DataType::boolean;
  return {x, x.like(1).cast(mask).expand(x.shape())};
}

}  // namespace

OperatorFamily elementwise_operators() {
  static constexpr Operator operators[] = {
      {"Abs", unary<ScalarOp::abs>},
      {"Acos", unary<ScalarOp::acos>},
      {"Acosh", unary<ScalarOp::acosh>},
      {"Add", binary<ScalarOp::add>},
      {"And", binary<ScalarOp::bit_and>},
      {"Asin", unary<ScalarOp::asin>},
      {"Asinh", unary<ScalarOp::asinh>},
      {"Atan", unary<ScalarOp::atan>},
      {"Atanh", unary<ScalarOp::atanh>},
      {"BitShift", bit_shift},
      {"BitwiseAnd", binary<ScalarOp::bit_and>},
      {"BitwiseNot", bitwise_not},
      {"BitwiseOr", binary<ScalarOp::bit_or>},
      {"BitwiseXor", binary<ScalarOp::bit_xor>},
      {"Cast", cast_as_told},
      {"CastLike", cast_like},
      {"Ceil", rounding<ScalarOp::ceil>},
      {"Celu", celu},
      {"Clip", clip_between},
      {"Cos", unary<ScalarOp::cos>},
      {"Cosh", unary<ScalarOp::cosh>},
      {"Div", binary<ScalarOp::div>, 0, "An integer divided by 0 gives 0"},
      {"Dropout", dropout, needs(1, 2), "Training mode is refused"},
      {"Elu", exponential_linear},
      {"Equal", binary<ScalarOp::equal>},
      {"Erf", unary<ScalarOp::erf>},
      {"Exp", unary<ScalarOp::exp>},
      {"Floor", rounding<ScalarOp::floor>},
      {"GeGLU", gated<gaussian_linear>},
      {"Gelu", gaussian_linear},
      {"Greater", swapped<ScalarOp::less>},
      {"GreaterOrEqual", swapped<ScalarOp::less_equal>},
      {"HardSigmoid", piecewise_sigmoid},
      {"HardSwish", unary<ScalarOp::hard_swish>},
      {"Identity", identity},
      {"ImageScaler", image_scaler},
      {"IsInf", is_infinite},
      {"IsNaN", unary<ScalarOp::is_nan>},
      {"LeakyRelu", leaky},
      {"Less", binary<ScalarOp::less>},
      {"LessOrEqual", binary<ScalarOp::less_equal>},
      {"Log", unary<ScalarOp::log>},
      {"Max", variadic<ScalarOp::max>},
      {"Mean", mean},
      {"Min", variadic<ScalarOp::min>},
      {"Mish", unary<ScalarOp::mish>},
      {"Mod", modulo},
      {"Mul", binary<ScalarOp::mul>},
      {"Neg", unary<ScalarOp::neg>},
      {"Not", unary<ScalarOp::logical_not>},
      {"Or", binary<ScalarOp::bit_or>},
      {"Pow", power},
      {"PRelu", parametric_relu},
      {"Reciprocal", unary<ScalarOp::reciprocal>},
      {"Relu", unary<ScalarOp::relu>},
      {"Round", rounding<ScalarOp::round>},
      {"Selu", selu},
      {"Shrink", shrink},
      {"Sigmoid", unary<ScalarOp::sigmoid>},
      {"Sign", unary<ScalarOp::sign>},
      {"Sin", unary<ScalarOp::sin>},
      {"Sinh", unary<ScalarOp::sinh>},
      {"Softplus", unary<ScalarOp::softplus>},
      {"Softsign", soft_sign},
      {"Sqrt", unary<ScalarOp::sqrt>},
      {"Sub", binary<ScalarOp::sub>},
      {"Sum", variadic<ScalarOp::add>},
      {"SwiGLU", gated<swish>},
      {"Swish", swish},
      {"Tan", unary<ScalarOp::tan>},
      {"Tanh", unary<ScalarOp::tanh>},
      {"ThresholdedRelu", thresholded},
      {"Where", where},
      {"Xor", binary<ScalarOp::bit_xor>},
      from_onnx_runtime("BiasGelu", after_bias<ScalarOp::gelu>),
      from_onnx_runtime("FastGelu", after_bias<ScalarOp::gelu_tanh>),
      from_onnx_runtime("Gelu", unary<ScalarOp::gelu>),
      from_onnx_runtime("QuickGelu", quick_gelu),
  };
  return {"Elementwise", operators};
}

}  // namespace kiln::importing
