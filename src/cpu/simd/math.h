#pragma once

#include "cpu/simd/vec.h"

namespace kiln::cpu::KILN_ISA {

constexpr float log2_e = 1.44269504F;  // NOLINT(modernize-use-std-numbers)
constexpr float infinity = __builtin_inff();

KILN_INLINE Floats abs(Floats x) { return reinterpret_cast<Floats>(reinterpret_cast<Ints>(x) & INT32_MAX); }
KILN_INLINE Ints is_nan(Floats x) { return x != x; }  // NOLINT(misc-redundant-expression)
/// A NaN in either operand comes through.
KILN_INLINE Floats strict_max(Floats a, Floats b) { return is_nan(a) ? a : max(a, b); }
KILN_INLINE Floats strict_min(Floats a, Floats b) { return is_nan(a) ? a : min(a, b); }
KILN_INLINE Floats clamp(Floats x, float low, float high) { return min(splat(high), max(splat(low), x)); }

/// The coefficients start with the constant one.
template <class... Rest>
KILN_INLINE Floats polynomial([[maybe_unused]] Floats x, float lowest, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(lowest);
  } else {
    return fma(polynomial(x, rest...), x, splat(lowest));
  }
}

/// The polynomial is a minimax fit from 0 to 1, off by a relative 8e-8 at most.
KILN_INLINE Floats exp2(Floats power) {
  const Floats near_one = polynomial(fraction_of_power(power), 1.F, 0.693151312F, 0.240164444F, 0.055799935F,
                                     0.00901699972F, 0.00186714452F);
  return scale_by_power(near_one, power);
}

KILN_INLINE Floats exp(Floats x) { return exp2(x * log2_e); }
KILN_INLINE Floats times_sigmoid(Floats factor, Floats x) { return factor / (1 + exp2(x * -log2_e)); }

/// Near 0 the series takes over, since the quotient cancels there.
KILN_INLINE Floats tanh(Floats x) {
  const Floats series = x * polynomial(x * x, 1.F, -1.F / 3, 2.F / 15, -17.F / 315);
  return abs(x) < 0.2F ? series : times_sigmoid(splat(2), x + x) - 1;
}

/// 1 - erf(x) from 0 on, by Abramowitz and Stegun's 7.1.26.
KILN_INLINE Floats erf_tail(Floats x) {
  const Floats t = 1 / polynomial(x, 1.F, 0.3275911F);
  return t * polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F) * exp(-x * x);
}

/// Near 0 the series takes over.
KILN_INLINE Floats erf(Floats x) {
  const Floats tail = erf_tail(abs(x));
  const Floats series = x * 1.12837917F * polynomial(x * x, 1.F, -1.F / 3, 1.F / 10, -1.F / 42);
  return abs(x) < 0.2F ? series : (x < 0 ? tail - 1 : 1 - tail);
}

KILN_INLINE Floats gelu(Floats x) {
  const Floats tail = erf_tail(abs(x) * 0.707106781F) * 0.5F;
  return x * (x < 0 ? tail : 1 - tail);
}

KILN_INLINE Floats mish(Floats x) {
  constexpr float saturated = 20;  // the factor of x is 1 from here on
  const Floats e = exp(min(splat(saturated), x));
  const Floats n = e * (e + 2);
  return x * (n / (n + 2));
}

/// Rounds, shifts by `zero` and saturates to 256 values from `lowest` on. NaN gives `zero`.
KILN_INLINE Floats quantize(Floats x, float zero, float lowest) {
  return clamp(round(is_nan(x) ? Floats{} : x) + zero, lowest, lowest + UINT8_MAX);
}

KILN_INLINE Floats round_digits(Floats x, int fraction_bits, float least_normal) {
  const int dropped = 23 - fraction_bits;
  const auto bits = reinterpret_cast<Ints>(is_nan(x) ? Floats{} : abs(x));
  const Ints normal = (bits + ((1 << (dropped - 1)) - 1) + ((bits >> dropped) & 1)) & -(1 << dropped);
  // Floats near this one are as far apart as the subnormal numbers, so adding it rounds.
  const float rounder = least_normal * static_cast<float>(1 << dropped);
  const Ints rounded = abs(x) < least_normal ? reinterpret_cast<Ints>(abs(x) + rounder - rounder) : normal;
  return is_nan(x) ? x : reinterpret_cast<Floats>(rounded | (reinterpret_cast<Ints>(x) & INT32_MIN));
}

/// The functions of one float that have a vector form. `cast` changes nothing.
template <ScalarOp Op>
KILN_INLINE Floats unary(Floats x, [[maybe_unused]] float alpha, [[maybe_unused]] float beta) {
  using enum ScalarOp;
  if constexpr (Op == abs) return KILN_ISA::abs(x);
  if constexpr (Op == neg) return -x;
  if constexpr (Op == reciprocal) return 1 / x;
  if constexpr (Op == sqrt) return KILN_ISA::sqrt(x);
  if constexpr (Op == exp) return KILN_ISA::exp(x);
  if constexpr (Op == erf) return KILN_ISA::erf(x);
  if constexpr (Op == floor) return KILN_ISA::floor(x);
  if constexpr (Op == ceil) return -KILN_ISA::floor(-x);
  if constexpr (Op == round) return KILN_ISA::round(x);
  if constexpr (Op == round_digits) return KILN_ISA::round_digits(x, static_cast<int>(alpha), beta);
  if constexpr (Op == tanh) return KILN_ISA::tanh(x);
  if constexpr (Op == relu) return KILN_ISA::max(Floats{}, x);
  if constexpr (Op == sigmoid) return times_sigmoid(splat(1), x);
  if constexpr (Op == silu) return times_sigmoid(x, x);
  if constexpr (Op == mish) return KILN_ISA::mish(x);
  if constexpr (Op == gelu) return KILN_ISA::gelu(x);
  if constexpr (Op == gelu_tanh) return times_sigmoid(x, x * polynomial(x * x, 1.59576912F, 0.0713548163F));
  if constexpr (Op == leaky_relu) return x < 0 ? x * alpha : x;
  if constexpr (Op == clip) return clamp(x, alpha, beta);
  if constexpr (Op == hard_sigmoid) return clamp(polynomial(x, beta, alpha), 0, 1);
  if constexpr (Op == hard_swish) return x * clamp(polynomial(x, 0.5F, 1.F / 6), 0, 1);
  return x;
}

/// For results of eight bits' precision. Beside AMX's products an exact SiLU would take most of a layer's time, and
/// this one is off by a relative 2e-4 at most.
template <ScalarOp Op>
KILN_INLINE Floats coarse_unary(Floats x, const ScalarFunction& function) {
  if constexpr (Op != ScalarOp::silu) return unary<Op>(x, function.alpha, function.beta);
  const Floats power = x * -log2_e;
  const Floats near_one = polynomial(fraction_of_power(power), 1.F, 0.695116786F, 0.227644991F, 0.0770670413F);
  return rough_quotient(x, 1 + scale_by_power(near_one, power));
}

/// Calls `visit` with the Index of `op` if it is among Ops, and says whether it was.
template <ScalarOp... Ops, class Visit>
KILN_INLINE bool visit_op(ScalarOp op, const Visit& visit) {
  return ((op == Ops && (visit(Index<static_cast<int>(Ops)>{}), true)) || ...);
}

/// Likewise for the activations that the finishing kernels have.
template <class Visit>
KILN_INLINE void visit_activation(ScalarOp op, const Visit& visit) {
  using enum ScalarOp;
  visit_op<cast, relu, leaky_relu, clip, sigmoid, silu, mish, hard_swish, gelu>(op, visit);
}

}  // namespace kiln::cpu::KILN_ISA
