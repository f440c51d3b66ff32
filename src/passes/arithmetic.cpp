#include <cmath>

#include "graph/constants.h"
#include "ops/build.h"
#include "ops/elementwise.h"
#include "ops/quantize.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace kiln::rules {
namespace {

/// Whether dividing by `value` is exactly multiplying by its reciprocal.
bool has_exact_reciprocal(double value) {
  int exponent = 0;
  return std::abs(std::frexp(value, &exponent)) == 0.5 && std::isnormal(static_cast<float>(1 / value));
}

/// `x op value` in a cheaper form.
std::optional<ValueId> simplified(Rewriter& rewriter, ScalarOp op, ValueId x, double value) {
  const bool scales = op == ScalarOp::mul || op == ScalarOp::div || op == ScalarOp::pow;
  const bool shifts = op == ScalarOp::add || op == ScalarOp::sub;
  if ((scales && value == 1) || (shifts && value == 0)) return x;
  Graph& graph = rewriter.builder();
  if (op == ScalarOp::max && value == 0) return build::unary(graph, ScalarOp::relu, x);
  if (op == ScalarOp::div && has_exact_reciprocal(value)) return build::with_scalar(graph, ScalarOp::mul, x, 1 / value);
  if (op != ScalarOp::pow || (value != 2 && value != 3)) return std::nullopt;
  const ValueId square = build::binary(graph, ScalarOp::mul, x, x);
  return value == 2 ? square : build::binary(graph, ScalarOp::mul, square, x);
}

}  // namespace

Replacement decompose_quantization(Rewriter& rewriter, const Node& node) {
  if (const auto* op = node.op.as<Quantize>()) return {decompose(rewriter.builder(), *op, node.inputs)};
  if (const auto* op = node.op.as<Dequantize>()) return {decompose(rewriter.builder(), *op, node.inputs)};
  return {};
}

Replacement shrink_constants(Rewriter& rewriter, const Node& node) {
  if (node.op.as<Elementwise>() == nullptr) return {};
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& input : inputs) {
    const Tensor& constant = rewriter.constant(input);
    if (!constant) continue;
    Tensor smaller = without_repeats(constant);
    if (smaller.count() < constant.count()) input = rewriter.add_constant(std::move(smaller));
  }
  if (inputs == node.inputs) return {};
  const ValueId result = rewriter.add(node.op, inputs);
  return {build::expand(rewriter.builder(), result, rewriter.result_shape())};
}

Replacement simplify_scalar_operand(Rewriter& rewriter, const Node& node) {
  const auto* elementwise = node.op.as<Elementwise>();
  if (elementwise == nullptr || node.inputs.size() != 2) return {};
  const ScalarOp op = elementwise->function.op;
  ValueId x = node.inputs[0];
  ValueId other = node.inputs[1];
  const bool commutes = op == ScalarOp::add || op == ScalarOp::mul || op == ScalarOp::max;
  if (commutes && rewriter.constant(x)) std::swap(x, other);
  const std::optional<double> value = scalar_of(rewriter, other);
  if (!value || rewriter.shape(x) != rewriter.result_shape()) return {};
  const std::optional<ValueId> result = simplified(rewriter, op, x, *value);
  return result ? Replacement{*result} : Replacement{};
}

Replacement simplify_select(Rewriter& rewriter, const Node& node) {
  const Tensor& condition = rewriter.constant(node.inputs[0]);
  if (!applies(node, ScalarOp::select) || !condition || condition.count() != 1) return {};
  return {build::expand(rewriter.builder(), node.inputs[*condition.data<bool>() ? 1 : 2], rewriter.result_shape())};
}

}  // namespace kiln::rules
