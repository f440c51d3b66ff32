#pragma once

#include <cstdint>
#include <string_view>

#include "kiln/tensor.h"

namespace kiln {

/// What can be computed from one element of each operand. Operands have one type, but for `select`'s condition.
enum class ScalarOp : uint8_t {
  // clang-format off
  // One operand.
  abs, neg, sign, reciprocal, sqrt, exp, log, erf, floor, ceil,
  round,         // halves go to the even neighbour
  round_digits,  // as the function of that name does: to alpha bits of fraction, where beta is the least normal number
  sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh,
  is_nan, logical_not,
  relu, sigmoid, silu, softplus, mish, gelu, gelu_tanh,
  leaky_relu,    // x < 0 ? alpha * x : x
  elu,           // x < 0 ? alpha * (exp(x) - 1) : x
  clip,          // floats only: min(max(x, alpha), beta)
  hard_sigmoid,  // clip(alpha * x + beta, 0, 1)
  hard_swish,    // x * clip(x / 6 + 1 / 2, 0, 1)
  cast,          // to ScalarFunction::to, as converted() does
  quantize,      // to ScalarFunction::to, an integer type: round(x) + alpha, saturated; NaN gives alpha
  // Two operands. Integers wrap around, divide toward zero, and give 0 when divided by 0.
  add, sub, mul, div, pow,
  min, max,      // a NaN operand gives NaN
  mod,           // has the divisor's sign
  fmod,          // has the dividend's sign
  equal, less, less_equal,
  bit_and, bit_or, bit_xor,  // on booleans too
  shift_left, shift_right,
  // Three operands.
  select,        // a ? b : c
  // clang-format on
};

struct ScalarFunction {
  ScalarOp op = ScalarOp::cast;
  float alpha = 0, beta = 0;
  DataType to = DataType::float32;

  bool operator==(const ScalarFunction&) const = default;
};

constexpr int operand_count(ScalarOp op) {
  if (op == ScalarOp::select) return 3;
  return op >= ScalarOp::add ? 2 : 1;
}

/// The enumerator's name.
std::string_view name_of(ScalarOp op);

/// The meaning of `function` on floats and on integers; comparisons give 0 or 1. The caller narrows the result to its
/// type, which is all that `cast` does.
double apply(const ScalarFunction& function, double a, double b = 0, double c = 0);
int64_t apply(const ScalarFunction& function, int64_t a, int64_t b = 0, int64_t c = 0);
uint64_t apply(const ScalarFunction& function, uint64_t a, uint64_t b = 0, uint64_t c = 0);

}  // namespace kiln
