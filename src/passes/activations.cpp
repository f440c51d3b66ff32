#include <array>
#include <cmath>
#include <numbers>

#include "ops/build.h"
#include "ops/elementwise.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace kiln::rules {
namespace {

/// Exporters round constants to a few digits.
bool is_near(double value, double wanted) {
  constexpr double tolerance = 2e-5;
  return std::abs(value - wanted) <= tolerance * std::abs(wanted);
}

/// `slope * x + offset`.
struct Line {
  ValueId x = -1;
  double slope = 1, offset = 0;
};

/// Looks through arithmetic with scalars.
Line as_line(Rewriter& rewriter, ValueId value, int depth = 3) {
  const Node* node = rewriter.graph().producer(value);
  const auto* elementwise = node != nullptr && depth > 0 ? node->op.as<Elementwise>() : nullptr;
  if (elementwise == nullptr || node->inputs.size() != 2) return {value};
  const ScalarOp op = elementwise->function.op;
  const int side = op != ScalarOp::div && scalar_of(rewriter, node->inputs[0]) ? 0 : 1;
  const std::optional<double> scalar = scalar_of(rewriter, node->inputs[side]);
  if (!scalar || (op != ScalarOp::add && op != ScalarOp::mul && op != ScalarOp::div)) return {value};
  const Line line = as_line(rewriter, operands_of(rewriter, value, op)[1 - side], depth - 1);
  if (op == ScalarOp::add) return {line.x, line.slope, line.offset + *scalar};
  const double factor = op == ScalarOp::mul ? *scalar : 1 / *scalar;
  return {line.x, line.slope * factor, line.offset * factor};
}

/// Coefficients, from the constant term up.
using Cubic = std::array<double, 4>;

std::optional<Cubic> product(const Cubic& a, const Cubic& b) {
  Cubic result{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= result.size()) return std::nullopt;
      result[i + j] += a[i] * b[j];
    }
  }
  return result;
}

/// `value` as a polynomial in `x`, however it is written.
std::optional<Cubic> as_cubic(Rewriter& rewriter, ValueId value, ValueId x, int depth = 6) {
  if (value == x) return Cubic{0, 1};
  if (const std::optional<double> scalar = scalar_of(rewriter, value)) return Cubic{*scalar};
  for (const ScalarOp op : {ScalarOp::add, ScalarOp::mul, ScalarOp::div}) {
    const std::vector<ValueId> operands = operands_of(rewriter, value, op);
    if (operands.empty() || depth == 0) continue;
    std::optional<Cubic> a = as_cubic(rewriter, operands[0], x, depth - 1);
    const std::optional<Cubic> b = a ? as_cubic(rewriter, operands[1], x, depth - 1) : std::nullopt;
    if (!a || !b) break;
    if (op == ScalarOp::mul) return product(*a, *b);
    if (op == ScalarOp::div) return scalar_of(rewriter, operands[1]) ? product(*a, {1 / (*b)[0]}) : std::nullopt;
    for (size_t i = 0; i < b->size(); ++i) (*a)[i] += (*b)[i];
    return a;
  }
  return std::nullopt;
}

/// The activation `x * (slope * gate(argument(x)) + offset)`.
struct GatedForm {
  ScalarOp activation;
  ScalarFunction gate;
  Cubic argument{0, 1};
  double slope = 1, offset = 0;
};

constexpr double sixth = 1.0 / 6;
constexpr double root_two_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr std::array<GatedForm, 6> gated_forms = {{
    {ScalarOp::silu, {ScalarOp::sigmoid}},
    {ScalarOp::hard_swish, {ScalarOp::hard_sigmoid, sixth, 0.5}},
    {ScalarOp::hard_swish, {ScalarOp::clip, 0, 6}, {3, 1}, sixth},
    {ScalarOp::hard_swish, {ScalarOp::clip, 0, 1}, {0.5, sixth}},
    {ScalarOp::gelu, {ScalarOp::erf}, {0, 1 / std::numbers::sqrt2}, 0.5, 0.5},
    {ScalarOp::gelu_tanh, {ScalarOp::tanh}, {0, root_two_over_pi, 0, root_two_over_pi * 0.044715}, 0.5, 0.5},
}};

/// The activation that `x * gate` is, if any.
std::optional<ScalarOp> activation_for(Rewriter& rewriter, ValueId x, const Line& gate) {
  const auto call = rewriter.producer<Elementwise>(gate.x);
  if (!call || call.inputs.size() != 1) return std::nullopt;
  const ScalarFunction& function = call->function;
  if (function.op == ScalarOp::tanh && gate.slope == 1 && gate.offset == 0 &&
      operands_of(rewriter, call.inputs[0], ScalarOp::softplus) == std::vector{x}) {
    return ScalarOp::mish;
  }
  for (const GatedForm& form : gated_forms) {
    const bool has_gate = function.op == form.gate.op && is_near(function.alpha, form.gate.alpha) &&
                          is_near(function.beta, form.gate.beta);
    if (!has_gate || !is_near(gate.slope, form.slope) || !is_near(gate.offset, form.offset)) continue;
    const std::optional<Cubic> argument = as_cubic(rewriter, call.inputs[0], x);
    if (argument && std::equal(argument->begin(), argument->end(), form.argument.begin(), is_near))
      return form.activation;
  }
  return std::nullopt;
}

/// The axes over which `value` is the mean of `x`; empty where it is something else.
std::vector<int> axes_of_mean(Rewriter& rewriter, ValueId value, const std::function<bool(ValueId)>& is_x) {
  const auto mean = rewriter.producer<Reduce>(value);
  return mean && mean->kind == Reduce::Kind::mean && is_x(mean.inputs[0]) ? mean->axes : std::vector<int>();
}

}  // namespace

Replacement recognize_gated_activation(Rewriter& rewriter, const Node& node) {
  if (!applies(node, ScalarOp::mul) && !applies(node, ScalarOp::div)) return {};
  std::vector<ValueId> factors = node.inputs;
  double scale = 1;
  if (applies(node, ScalarOp::mul) && scalar_of(rewriter, factors[0])) std::swap(factors[0], factors[1]);
  if (const std::optional<double> scalar = scalar_of(rewriter, factors[1])) {
    scale = applies(node, ScalarOp::mul) ? *scalar : 1 / *scalar;
    factors = operands_of(rewriter, factors[0], ScalarOp::mul);
  } else if (applies(node, ScalarOp::div)) {
    return {};
  }
  for (size_t side = 0; side < factors.size(); ++side) {
    for (const Line& input : {Line{factors[side]}, as_line(rewriter, factors[side], 1)}) {
      if (input.offset != 0 || rewriter.shape(input.x) != rewriter.result_shape()) continue;
      const Line gate = as_line(rewriter, factors[1 - side]);
      const double factor = scale * input.slope;
      const auto activation = activation_for(rewriter, input.x, {gate.x, gate.slope * factor, gate.offset * factor});
      if (activation) return {build::unary(rewriter.builder(), *activation, input.x)};
    }
  }
  return {};
}

// (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon)
Replacement recognize_normalization(Rewriter& rewriter, const Node& node) {
  if (!applies(node, ScalarOp::div)) return {};
  const ValueId centred = node.inputs[0];
  const std::vector<ValueId> difference = operands_of(rewriter, centred, ScalarOp::sub);
  const std::vector<ValueId> root = operands_of(rewriter, node.inputs[1], ScalarOp::sqrt);
  if (difference.empty() || root.empty() || rewriter.shape(centred) != rewriter.result_shape()) return {};
  const ValueId x = difference[0];
  const Line variance = as_line(rewriter, root[0], 1);
  const std::vector<int> axes = axes_of_mean(rewriter, difference[1], [&](ValueId id) { return id == x; });
  const auto is_square = [&](ValueId id) {
    return operands_of(rewriter, id, ScalarOp::mul) == std::vector{centred, centred};
  };
  if (axes.empty() || variance.slope != 1 || axes_of_mean(rewriter, variance.x, is_square) != axes) return {};
  return {rewriter.add(Normalize{axes, static_cast<float>(variance.offset)}, {x})};
}

}  // namespace kiln::rules
