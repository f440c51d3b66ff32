#include "ops/quantize.h"

#include <optional>

#include "ops/build.h"
#include "ops/support.h"

namespace kiln {
namespace {

void require_parameters(TensorTypes inputs, int axis) {
  require_input_count(inputs, 3);
  require_type(inputs[1], DataType::float32);
  if (is_float(inputs[2].type) || inputs[2].type == DataType::boolean) {
    fail("expected an integer zero point, got {}", to_string(inputs[2]));
  }
  require_shape(inputs[2], inputs[1].shape, "a zero point");
  if (inputs[1].rank() == 0) return;
  require_axis(inputs[0], axis);
  require_shape(inputs[1], {inputs[0].shape[axis]}, "scales");
}

/// Evaluates by folding the operator's decomposition.
template <class Kind>
Tensor folded(const Kind& op, Tensors inputs) {
  Graph graph;
  std::vector<ValueId> constants;
  for (const Tensor& input : inputs) constants.push_back(graph.add_constant(input));
  return graph.constant(decompose(graph, op, constants));
}

/// Input `index` as float32, shaped to broadcast against x.
ValueId parameter(Graph& graph, const std::vector<ValueId>& inputs, int index, int axis) {
  const ValueId value = build::cast(graph, inputs[index], DataType::float32);
  return graph.shape(value).empty() ? value : build::along_axis(graph, value, axis, graph.type(inputs[0]).rank());
}

/// The value of a constant whose elements are all equal.
std::optional<float> uniform_value(const Graph& graph, ValueId id) {
  if (!graph.constant(id)) return std::nullopt;
  const std::span<const float> values = elements<float>(graph.constant(id));
  if (values.empty() || !std::equal(values.begin() + 1, values.end(), values.begin())) return std::nullopt;
  return values[0];
}

}  // namespace

std::string Quantize::describe() const { return fmt::format("axis {}", axis); }

std::vector<TensorType> Quantize::infer(TensorTypes inputs) const {
  require_parameters(inputs, axis);
  require_type(inputs[0], DataType::float32);
  return {{inputs[2].type, inputs[0].shape}};
}

void Quantize::eval(Tensors inputs, std::span<Tensor> outputs) const { outputs[0] = folded(*this, inputs); }

std::string Dequantize::describe() const { return fmt::format("axis {}", axis); }

std::vector<TensorType> Dequantize::infer(TensorTypes inputs) const {
  require_parameters(inputs, axis);
  require_type(inputs[0], inputs[2].type);
  return {{DataType::float32, inputs[0].shape}};
}

void Dequantize::eval(Tensors inputs, std::span<Tensor> outputs) const { outputs[0] = folded(*this, inputs); }

ValueId decompose(Graph& graph, const Quantize& op, const std::vector<ValueId>& inputs) {
  const ValueId zero = parameter(graph, inputs, 2, op.axis);
  ValueId level = build::binary(graph, ScalarOp::div, inputs[0], parameter(graph, inputs, 1, op.axis));
  const std::optional<float> one_zero = uniform_value(graph, zero);
  if (!one_zero) {
    const ValueId is_nan = build::unary(graph, ScalarOp::is_nan, level);
    level = build::binary(graph, ScalarOp::add, build::unary(graph, ScalarOp::round, level), zero);
    level = build::select(graph, is_nan, zero, level);
  }
  const DataType type = graph.type(inputs[2]).type;
  return build::unary(graph, {.op = ScalarOp::quantize, .alpha = one_zero.value_or(0), .to = type}, level);
}

ValueId decompose(Graph& graph, const Dequantize& op, const std::vector<ValueId>& inputs) {
  const ValueId zero = parameter(graph, inputs, 2, op.axis);
  ValueId level = build::cast(graph, inputs[0], DataType::float32);
  if (uniform_value(graph, zero) != 0.0F) level = build::binary(graph, ScalarOp::sub, level, zero);
  return build::binary(graph, ScalarOp::mul, level, parameter(graph, inputs, 1, op.axis));
}

}  // namespace kiln
