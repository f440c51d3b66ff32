#pragma once

// The compiler's own vectors. Built with the flags of the rest of Kiln, so it alone may share inline functions with it.

#include "base/half.h"

#define KILN_LANES 4
#include "cpu/simd/common.h"

namespace kiln::cpu::KILN_ISA {

constexpr int registers = 16;
using Words = int16_t __attribute__((vector_size(sizeof(Ints))));

template <class Lane>
KILN_INLINE Floats by_lane(const Lane& lane) {
  return Floats{lane(0), lane(1), lane(2), lane(3)};
}

KILN_INLINE Floats fma(Floats a, Floats b, Floats c) { return a * b + c; }
KILN_INLINE Floats max(Floats a, Floats b) { return a > b ? a : b; }
KILN_INLINE Floats min(Floats a, Floats b) { return a < b ? a : b; }
KILN_INLINE Floats sqrt(Floats x) {
  return by_lane([&](int i) { return __builtin_sqrtf(x[i]); });
}

KILN_INLINE Floats round(Floats x) {
  constexpr float whole = 0x1p23F;  // from here on every float is an integer, so adding it rounds
  const Floats shift = x < 0 ? splat(-whole) : splat(whole);
  return max(-x, x) < whole ? (x + shift) - shift : x;
}
KILN_INLINE Floats floor(Floats x) { return round(x) > x ? round(x) - 1 : round(x); }
KILN_INLINE Ints nearest(Floats x) { return truncate(round(x)); }
KILN_INLINE Floats zip_low(Floats a, Floats b) { return Floats{a[0], b[0], a[1], b[1]}; }
KILN_INLINE Floats zip_high(Floats a, Floats b) { return Floats{a[2], b[2], a[3], b[3]}; }

template <class Byte>
  requires(sizeof(Byte) == 1)
KILN_INLINE Floats load(const Byte* from) {
  return to_floats(Ints{from[0], from[1], from[2], from[3]});
}
inline Floats load(const HalfBits* from) {
  return by_lane([&](int i) { return static_cast<float>(std::bit_cast<Half>(from[i])); });
}

template <class Byte>
  requires(sizeof(Byte) == 1)
KILN_INLINE void store(Byte* to, Floats values) {
  const Ints whole = nearest(values);
  for (int i = 0; i < lanes; ++i) to[i] = static_cast<Byte>(whole[i]);
}
inline void store(HalfBits* to, Floats values) {
  for (int i = 0; i < lanes; ++i) to[i] = HalfBits{Half(values[i]).bits};
}

KILN_INLINE Floats look_up(const ByteTable& table, Ints index) {
  return by_lane([&](int i) { return table.floats[index[i]]; });
}

/// Each lane holds two bfloat16.
KILN_INLINE Floats dot(Floats input, Floats weights, Floats sum) {
  const auto low = [](Floats pairs) { return reinterpret_cast<Floats>(reinterpret_cast<Bits>(pairs) << 16); };
  const auto high = [](Floats pairs) { return reinterpret_cast<Floats>(reinterpret_cast<Bits>(pairs) >> 16 << 16); };
  return sum + low(input) * low(weights) + high(input) * high(weights);
}

/// A stand-in for Arm's FP16 vectors, for tests.
struct Halves {
  HalfBits items[2 * lanes];
};
inline Halves to_halves(Floats low, Floats high) {
  Halves halves{};
  store(halves.items, low);
  store(halves.items + lanes, high);
  return halves;
}
inline Floats low_floats(const Halves& values) { return load(values.items); }
inline Floats high_floats(const Halves& values) { return load(values.items + lanes); }
template <int Lane>
__attribute__((noinline)) Halves fma_by_lane(const Halves& a, const Halves& b, const Halves& sum) {
  const float factor = (Lane < lanes ? low_floats(a) : high_floats(a))[Lane % lanes];
  return to_halves(low_floats(b) * factor + low_floats(sum), high_floats(b) * factor + high_floats(sum));
}

constexpr Int8Form int8_form = Int8Form::words;
KILN_INLINE Ints dot(Ints input, Ints weights, Ints sum) {
  // A product of two bytes fits a word.
  const auto products = reinterpret_cast<Ints>(reinterpret_cast<Words>(input) * reinterpret_cast<Words>(weights));
  return sum + (products >> 16) + ((products << 16) >> 16);
}

}  // namespace kiln::cpu::KILN_ISA

#include "cpu/simd/unmasked.h"
