#pragma once

// What every instruction set spells alike. KILN_LANES is the number of floats in a register.

#include <cstdint>

#define KILN_INLINE inline __attribute__((always_inline))
#define KILN_LAMBDA __attribute__((always_inline))

namespace kiln::cpu::KILN_ISA {

constexpr int lanes = KILN_LANES;
using Floats = float __attribute__((vector_size(lanes * sizeof(float))));
using Ints = int32_t __attribute__((vector_size(lanes * sizeof(float))));

/// The bits of a float16.
enum class HalfBits : uint16_t {};
/// The bits of a bfloat16.
enum class BFloatBits : uint16_t {};
using Bits = uint32_t __attribute__((vector_size(lanes * sizeof(float))));

template <class T>
KILN_INLINE T load_as(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

KILN_INLINE Floats splat(float value) { return value - Floats{}; }
KILN_INLINE Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }
KILN_INLINE Ints truncate(Floats values) { return __builtin_convertvector(values, Ints); }
KILN_INLINE Floats load(const float* from) { return load_as<Floats>(from); }

/// The nearest bfloat16, in each lane's lower half.
KILN_INLINE Bits bfloat_bits(Floats values) {
  const auto bits = reinterpret_cast<Bits>(values);
  const Ints is_number = values == values;  // NOLINT(misc-redundant-expression)
  return (is_number ? bits + 0x7fff + ((bits >> 16) & 1) : bits | 0x400000) >> 16;
}

KILN_INLINE void store(float* to, Floats values) {
  using Unaligned = float __attribute__((vector_size(sizeof(Floats)), aligned(sizeof(float))));
  *reinterpret_cast<Unaligned*>(to) = values;
}

}  // namespace kiln::cpu::KILN_ISA
