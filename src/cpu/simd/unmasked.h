#pragma once

// For instruction sets without masks and without an instruction that scales by a power of two. The including file has
// defined whole-vector loads and stores, floor(), and max() and min() that let a NaN in their second operand through.

#include "cpu/simd/common.h"

namespace kiln::cpu::KILN_ISA {

using ShortBits = uint16_t __attribute__((vector_size(lanes * sizeof(uint16_t))));

KILN_INLINE Floats load(const BFloatBits* from) {
  return reinterpret_cast<Floats>(__builtin_convertvector(load_as<ShortBits>(from), Bits) << 16);
}
KILN_INLINE void store(BFloatBits* to, Floats values) {
  const auto bits = __builtin_convertvector(bfloat_bits(values), ShortBits);
  __builtin_memcpy(to, &bits, sizeof bits);
}

/// Good to a bfloat16's digits at least.
KILN_INLINE Floats rough_quotient(Floats a, Floats b) { return a / b; }

/// The first `count` elements, and zeros. Touches no memory beyond them.
template <class T>
KILN_INLINE Floats load(const T* from, int count) {
  if (count == lanes) return load(from);
  T whole[lanes] = {};
  __builtin_memcpy(whole, from, count * sizeof(T));
  return load(whole);
}

template <class T>
KILN_INLINE void store(T* to, Floats values, int count) {
  if (count == lanes) return store(to, values);
  T whole[lanes];
  store(whole, values);
  __builtin_memcpy(to, whole, count * sizeof(T));
}

/// Beyond these powers a float is 0 or infinite.
KILN_INLINE Floats clamp_power(Floats power) { return min(splat(128), max(splat(-127), power)); }

KILN_INLINE Floats fraction_of_power(Floats power) { return clamp_power(power) - floor(clamp_power(power)); }

/// `value` times two to the power's floor.
KILN_INLINE Floats scale_by_power(Floats value, Floats power) {
  constexpr int exponent_bias = 127;
  constexpr int mantissa_bits = 23;
  return value * reinterpret_cast<Floats>((truncate(floor(clamp_power(power))) + exponent_bias) << mantissa_bits);
}

}  // namespace kiln::cpu::KILN_ISA
