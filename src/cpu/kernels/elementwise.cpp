#include "cpu/kernels/entries.h"
#include "cpu/simd/math.h"

namespace kiln::cpu::KILN_ISA {
namespace {

KILN_INLINE Floats truth(Ints condition) { return condition ? splat(1) : Floats{}; }

template <ScalarOp Op>
KILN_INLINE Floats evaluate(const ScalarFunction& function, Floats a, [[maybe_unused]] Floats b,
                            [[maybe_unused]] Floats c) {
  if constexpr (Op == ScalarOp::is_nan) return truth(is_nan(a));
  if constexpr (Op == ScalarOp::logical_not) return truth(a == 0);
  if constexpr (Op == ScalarOp::quantize)
    return quantize(a, function.alpha, function.to == DataType::int8 ? INT8_MIN : 0);
  if constexpr (Op == ScalarOp::cast) {
    const Floats bounded = clamp(is_nan(a) ? Floats{} : a, -0x1p31F, 0x1p31F);
    return bounded < 0 ? 0 - floor(-bounded) : floor(abs(bounded));
  }
  if constexpr (Op == ScalarOp::add) return a + b;
  if constexpr (Op == ScalarOp::sub) return a - b;
  if constexpr (Op == ScalarOp::mul) return a * b;
  if constexpr (Op == ScalarOp::div) return a / b;
  if constexpr (Op == ScalarOp::min) return strict_min(a, b);
  if constexpr (Op == ScalarOp::max) return strict_max(a, b);
  if constexpr (Op == ScalarOp::equal) return truth(a == b);
  if constexpr (Op == ScalarOp::less) return truth(a < b);
  if constexpr (Op == ScalarOp::less_equal) return truth(a <= b);
  if constexpr (Op == ScalarOp::select) return a != 0 ? b : c;
  return unary<Op>(a, function.alpha, function.beta);
}

template <ScalarOp Op>
void map(const ScalarFunction& function, const float* const* operands, float* result, int64_t count) {
  const ScalarFunction unchanging = function;
  const float* a = operands[0];
  const float* b = operands[1];
  const float* c = operands[2];
  for (int64_t i = 0; i < count; i += lanes) {
    store(result + i, evaluate<Op>(unchanging, load(a + i), load(b + i), load(c + i)));
  }
}

}  // namespace

VectorFunction find_vector_function(ScalarOp op) {
  using enum ScalarOp;
  VectorFunction found = nullptr;
  visit_op<abs, neg, reciprocal, sqrt, exp, erf, floor, ceil, round, round_digits, tanh, is_nan, logical_not, relu,
           sigmoid, silu, mish, gelu, gelu_tanh, leaky_relu, clip, hard_sigmoid, hard_swish, cast, quantize, add, sub,
           mul, div, min, max, equal, less, less_equal, select>(
      op, [&](auto known) { found = map<static_cast<ScalarOp>(known.value)>; });
  return found;
}

}  // namespace kiln::cpu::KILN_ISA
