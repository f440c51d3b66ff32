// The functions of ops/scalar.h, under the same names, on float, the integer types and bool.
#pragma once

namespace scalar {

template <class T>
constexpr bool is_float = is_same<T, float>;
template <class T>
constexpr bool is_signed = T(-1) < T(0);
template <class T>
constexpr T highest = T(~0ull >> (64 - 8 * sizeof(T) + is_signed<T>));
template <class T>
constexpr T lowest = is_signed<T> ? T(~highest<T>) : T(0);

constexpr float LOG2_E = 1.4426950409f;

DEVICE float infinity() { return __uint_as_float(0x7f800000u); }

// Unsigned, so that arithmetic wraps around.
template <class T>
DEVICE auto wrapping(T a) {
  if constexpr (is_float<T>) {
    return a;
  } else if constexpr (sizeof(T) == 8) {
    return uint64_t(a);
  } else {
    return uint32_t(a);
  }
}

// One instruction each, and right to about two units in the last place.
DEVICE float quick_exp2(float a) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(a));
  return power;
}
DEVICE float quick_exp(float a) { return quick_exp2(a * LOG2_E); }
DEVICE float quick_reciprocal(float a) {
  float inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(a));
  return inverse;
}

// clang-format off
template <class T> DEVICE bool is_nan(T a) { return a != a; }
template <class T> DEVICE bool logical_not(T a) { return a == T(0); }
template <class T> DEVICE T add(T a, T b) { return T(wrapping(a) + wrapping(b)); }
template <class T> DEVICE T sub(T a, T b) { return T(wrapping(a) - wrapping(b)); }
template <class T> DEVICE T mul(T a, T b) { return T(wrapping(a) * wrapping(b)); }
template <class T> DEVICE T min(T a, T b) { return a < b || is_nan(a) ? a : b; }
template <class T> DEVICE T max(T a, T b) { return a > b || is_nan(a) ? a : b; }
template <class T> DEVICE bool equal(T a, T b) { return a == b; }
template <class T> DEVICE bool less(T a, T b) { return a < b; }
template <class T> DEVICE bool less_equal(T a, T b) { return a <= b; }
template <class T> DEVICE T bit_and(T a, T b) { return T(a & b); }
template <class T> DEVICE T bit_or(T a, T b) { return T(a | b); }
template <class T> DEVICE T bit_xor(T a, T b) { return T(a ^ b); }
template <class T> DEVICE T select(bool a, T b, T c) { return a ? b : c; }
template <class T> DEVICE T neg(T a) { return T(-wrapping(a)); }
template <class T> DEVICE bool is_negative(T a) { if constexpr (is_signed<T>) return a < T(0); else return false; }
template <class T> DEVICE T abs(T a) { return is_negative(a) ? neg(a) : a; }
template <class T> DEVICE T sign(T a) { return a > T(0) ? T(1) : is_negative(a) ? T(-1) : a; }
// clang-format on

DEVICE float abs(float a) { return fabsf(a); }

#if __CUDA_ARCH__ >= 800
DEVICE float min(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
DEVICE float max(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

template <class T>
DEVICE T relu(T a) {
  return max(a, T(0));
}

template <class T>
DEVICE T div(T a, T b) {
  if constexpr (!is_float<T>) {
    if (b == T(0)) return T(0);
    if (is_signed<T> && b == T(-1)) return neg(a);
  }
  return T(a / b);
}

template <class T>
DEVICE T fmod(T a, T b) {
  if constexpr (is_float<T>) {
    return fmodf(a, b);
  } else {
    return b == T(0) ? T(0) : sub(a, mul(div(a, b), b));
  }
}

template <class T>
DEVICE T mod(T a, T b) {
  const T rest = fmod(a, b);
  return rest != T(0) && is_negative(rest) != is_negative(b) ? add(rest, b) : rest;
}

template <class T>
DEVICE T pow(T a, T b) {
  if constexpr (is_float<T>) {
    return powf(a, b);
  } else {
    if (is_negative(b) && abs(a) != T(1)) return T(0);
    T power = T(1);
    for (auto exponent = wrapping(b); exponent != 0; exponent >>= 1, a = mul(a, a)) {
      if (exponent & 1) power = mul(power, a);
    }
    return power;
  }
}

template <class T>
DEVICE T shift_left(T a, T b) {
  return wrapping(b) < 8 * sizeof(T) ? T(wrapping(a) << b) : T(0);
}

template <class T>
DEVICE T shift_right(T a, T b) {
  return wrapping(b) < 8 * sizeof(T) ? T(a >> b) : T(is_negative(a) ? -1 : 0);
}

template <class To, class From>
DEVICE To cast(From a) {
  if constexpr (is_float<From> && !is_float<To> && !is_same<To, bool>) {
    if (is_nan(a)) return 0;
    if (a <= float(lowest<To>)) return lowest<To>;
    if (a >= float(highest<To>)) return highest<To>;
  }
  if constexpr (is_same<To, float> && sizeof(From) == 1) {
    // Converting a byte would queue behind the exponentials.
    return __int_as_float(__float_as_int(ROUNDER) + int(a)) - ROUNDER;
  }
  return To(a);
}

// For a value that is not NaN.
template <class To, int64_t ZERO>
DEVICE To quantize_number(float a) {
  if constexpr (sizeof(To) <= 2) {
    const float clamped = fminf(fmaxf(a, float(lowest<To> - ZERO)), float(highest<To> - ZERO));
    return To(__float_as_int(clamped + ROUNDER) + int(ZERO));
  } else {
    return cast<To>(rintf(a) + float(ZERO));
  }
}

template <class To, int64_t ZERO>
DEVICE To quantize(float a) {
  return quantize_number<To, ZERO>(is_nan(a) ? 0.f : a);
}

DEVICE float reciprocal(float a) { return 1.f / a; }
DEVICE float sqrt(float a) { return sqrtf(a); }
DEVICE float exp(float a) { return expf(a); }
DEVICE float log(float a) { return logf(a); }
DEVICE float erf(float a) { return erff(a); }
DEVICE float floor(float a) { return floorf(a); }
DEVICE float ceil(float a) { return ceilf(a); }
DEVICE float round(float a) { return rintf(a); }
DEVICE float round_digits(float a, float alpha, float beta) {
  const int dropped = 23 - int(alpha);
  const uint32_t bits = __float_as_uint(a), step = 1u << dropped;
  // Floats near this one are as far apart as the subnormal numbers, so adding it rounds.
  const float rounder = beta * float(step);
  if (!(fabsf(a) >= beta)) return copysignf(__fadd_rn(__fadd_rn(fabsf(a), rounder), -rounder), a);
  return __uint_as_float((bits + step / 2 - 1 + (bits >> dropped & 1)) & ~(step - 1));
}
DEVICE float sin(float a) { return sinf(a); }
DEVICE float cos(float a) { return cosf(a); }
DEVICE float tan(float a) { return tanf(a); }
DEVICE float asin(float a) { return asinf(a); }
DEVICE float acos(float a) { return acosf(a); }
DEVICE float atan(float a) { return atanf(a); }
DEVICE float sinh(float a) { return sinhf(a); }
DEVICE float cosh(float a) { return coshf(a); }
DEVICE float tanh(float a) { return tanhf(a); }
DEVICE float asinh(float a) { return asinhf(a); }
DEVICE float acosh(float a) { return acoshf(a); }
DEVICE float atanh(float a) { return atanhf(a); }

DEVICE float sigmoid(float a) { return quick_reciprocal(1.f + quick_exp(-a)); }
DEVICE float silu(float a) { return a * sigmoid(a); }
DEVICE float softplus(float a) { return relu(a) + log1pf(expf(-fabsf(a))); }
DEVICE float gelu(float a) { return 0.5f * a * (1.f + erff(a * 0.7071067812f)); }
DEVICE float gelu_tanh(float a) { return a * sigmoid(1.5957691216f * a * fmaf(0.044715f * a, a, 1.f)); }
DEVICE float leaky_relu(float a, float alpha) { return a < 0.f ? alpha * a : a; }
DEVICE float elu(float a, float alpha) { return a < 0.f ? alpha * expm1f(a) : a; }
DEVICE float clip(float a, float alpha, float beta) { return min(max(a, alpha), beta); }
DEVICE float hard_sigmoid(float a, float alpha, float beta) { return clip(fmaf(alpha, a, beta), 0.f, 1.f); }
DEVICE float hard_swish(float a) { return a * __saturatef(fmaf(a, 1.f / 6, 0.5f)); }

// tanh(softplus(a)) is n / (n + 2), which is 1 in floats long before n overflows.
DEVICE float mish(float a) {
  const float e = quick_exp(fminf(a, 20.f)), n = e * (e + 2.f);
  return a * (n * quick_reciprocal(n + 2.f));
}

// a * sigmoid(2 b), right to about 11 bits, for results that keep no more.
DEVICE float coarse_gate(float a, float b) {
#if __CUDA_ARCH__ >= 750
  const float half = 0.5f * a;
  float slope;
  asm("tanh.approx.f32 %0, %1;" : "=f"(slope) : "f"(b));
  return fmaf(half, slope, half);
#else
  return a * sigmoid(2.f * b);
#endif
}
DEVICE float coarse_silu(float a) { return coarse_gate(a, 0.5f * a); }
// Of twice `half`.
DEVICE float coarse_silu_of_half(float half) {
#if __CUDA_ARCH__ >= 750
  float slope;
  asm("tanh.approx.f32 %0, %1;" : "=f"(slope) : "f"(half));
  return fmaf(half, slope, half);
#else
  return coarse_silu(2.f * half);
#endif
}
DEVICE float coarse_gelu_tanh(float a) { return coarse_gate(a, a * fmaf(0.0356774081f, a * a, 0.7978845608f)); }
// The polynomial is a minimax fit, which leaves GELU off by 3e-5 at most.
DEVICE float coarse_gelu(float a) {
  const float square = fminf(a * a, 49.f);
  return coarse_gate(a, a * fmaf(fmaf(-0.00035151679f, square, 0.037005646f), square, 0.79750788f));
}

}  // namespace scalar
