#include "ops/elementwise.h"

#include <array>

#include "ops/strided.h"
#include "ops/support.h"

namespace kiln {
namespace {

constexpr int64_t chunk_length = 256;

bool needs_floats(ScalarOp op) {
  const bool takes_integers =
      op <= ScalarOp::sign || op == ScalarOp::relu || op == ScalarOp::logical_not || op == ScalarOp::cast;
  return operand_count(op) == 1 && !takes_integers;
}

bool needs_integers(ScalarOp op) {
  return op == ScalarOp::logical_not || (op >= ScalarOp::bit_and && op <= ScalarOp::shift_right);
}

DataType result_type(const ScalarFunction& function, DataType operand) {
  const ScalarOp op = function.op;
  if (op == ScalarOp::cast || op == ScalarOp::quantize) return function.to;
  const bool compares = op == ScalarOp::is_nan || (op >= ScalarOp::equal && op <= ScalarOp::less_equal);
  return compares ? DataType::boolean : operand;
}

template <class Wide>
void load(const Tensor& tensor, int64_t offset, int64_t step, std::span<Wide> values) {
  visit_type(tensor.type(), [&]<class T>(T) {
    for (Wide& value : values) {
      value = converted_value<Wide>(tensor.data<T>()[offset]);
      offset += step;
    }
  });
}

template <class Wide>
void store(std::span<const Wide> values, Tensor& tensor, int64_t offset) {
  visit_type(tensor.type(), [&]<class T>(T) {
    for (const Wide value : values) tensor.data<T>()[offset++] = converted_value<T>(value);
  });
}

template <class Wide>
void compute(const ScalarFunction& function, Tensors inputs, Tensor& output) {
  std::vector<Shape> strides;
  for (const Tensor& input : inputs) strides.push_back(broadcast_strides(input.shape(), output.shape().size()));
  RowWalker rows(output.shape(), strides);
  std::array<std::array<Wide, chunk_length>, 3> operands{};
  auto& [a, b, c] = operands;
  int64_t written = 0;
  do {
    for (int64_t done = 0; done < rows.length(); done += chunk_length) {
      const size_t length = std::min(chunk_length, rows.length() - done);
      for (size_t i = 0; i < inputs.size(); ++i) {
        load<Wide>(inputs[i], rows.offset(i) + done * rows.step(i), rows.step(i), {operands[i].data(), length});
      }
      for (size_t i = 0; i < length; ++i) a[i] = apply(function, a[i], b[i], c[i]);
      store<Wide>({a.data(), length}, output, written);
      written += static_cast<int64_t>(length);
    }
  } while (rows.next());
}

}  // namespace

std::string Elementwise::describe() const {
  std::string text(name_of(function.op));
  if (function.alpha != 0 || function.beta != 0) text += fmt::format("({}, {})", function.alpha, function.beta);
  if (function.op == ScalarOp::cast || function.op == ScalarOp::quantize) {
    text += fmt::format(" to {}", name_of(function.to));
  }
  return text;
}

std::vector<TensorType> Elementwise::infer(TensorTypes inputs) const {
  require_input_count(inputs, operand_count(function.op));
  const TensorType& operand = inputs.back();
  if (needs_floats(function.op)) require_float(operand);
  if (needs_integers(function.op) && is_float(operand.type)) {
    fail("expected integers or booleans, got {}", to_string(operand));
  }
  Shape shape;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (function.op == ScalarOp::select && i == 0) {
      require_type(inputs[i], DataType::boolean);
    } else if (inputs[i].type != operand.type) {
      fail("the operands' types differ: {} and {}", to_string(inputs[i]), to_string(operand));
    }
    shape = broadcast_shapes(shape, inputs[i].shape);
  }
  return {{result_type(function, operand.type), shape}};
}

void Elementwise::eval(Tensors inputs, std::span<Tensor> outputs) const {
  if (function.op == ScalarOp::cast) return assign(outputs[0], inputs[0]);
  visit_wide_type(inputs.back().type(), [&]<class Wide>(Wide) { compute<Wide>(function, inputs, outputs[0]); });
}

}  // namespace kiln
