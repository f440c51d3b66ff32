#pragma once

#include <immintrin.h>

#define KILN_LANES 16
#include "cpu/simd/common.h"

namespace kiln::cpu::KILN_ISA {

constexpr int registers = 32;

KILN_INLINE __m512i raw(Ints values) { return reinterpret_cast<__m512i>(values); }
KILN_INLINE Ints ints(__m512i values) { return reinterpret_cast<Ints>(values); }

KILN_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
KILN_INLINE Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
KILN_INLINE Floats min(Floats a, Floats b) { return _mm512_min_ps(a, b); }
KILN_INLINE Floats sqrt(Floats x) { return _mm512_sqrt_ps(x); }
KILN_INLINE Floats floor(Floats x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEG_INF); }
KILN_INLINE Floats round(Floats x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT); }
KILN_INLINE Ints nearest(Floats x) { return ints(_mm512_cvtps_epi32(x)); }
KILN_INLINE Floats rough_quotient(Floats a, Floats b) { return a * Floats{_mm512_rcp14_ps(b)}; }
KILN_INLINE Floats fraction_of_power(Floats power) { return _mm512_reduce_ps(power, _MM_FROUND_TO_NEG_INF); }
KILN_INLINE Floats scale_by_power(Floats value, Floats power) { return _mm512_scalef_ps(value, power); }

KILN_INLINE Floats zip_low(Floats a, Floats b) {
  return _mm512_permutex2var_ps(a, raw(Ints{0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23}), b);
}
KILN_INLINE Floats zip_high(Floats a, Floats b) {
  return _mm512_permutex2var_ps(a, raw(Ints{8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31}), b);
}

KILN_INLINE __mmask16 first(int count) { return static_cast<__mmask16>((1U << count) - 1); }

KILN_INLINE Floats load(const float* from, int count) { return _mm512_maskz_loadu_ps(first(count), from); }
KILN_INLINE Floats load(const int8_t* from, int count) {
  return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_maskz_loadu_epi8(first(count), from)));
}
KILN_INLINE Floats load(const uint8_t* from, int count) {
  return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first(count), from)));
}
KILN_INLINE Floats load(const HalfBits* from, int count) {
  return _mm512_cvtph_ps(_mm256_maskz_loadu_epi16(first(count), from));
}
KILN_INLINE Floats load(const BFloatBits* from, int count) {
  return reinterpret_cast<Floats>(ints(_mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(first(count), from))) << 16);
}

KILN_INLINE void store(float* to, Floats values, int count) { _mm512_mask_storeu_ps(to, first(count), values); }
template <class Byte>
  requires(sizeof(Byte) == 1)
KILN_INLINE void store(Byte* to, Floats values, int count) {
  _mm_mask_storeu_epi8(to, first(count), _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(values)));
}
KILN_INLINE void store(HalfBits* to, Floats values, int count) {
  _mm256_mask_storeu_epi16(to, first(count), _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}
KILN_INLINE void store(BFloatBits* to, Floats values, int count) {
#if defined(__AVX512BF16__)
  const auto bits = reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(values));
#else
  const __m256i bits = _mm512_cvtepi32_epi16(reinterpret_cast<__m512i>(bfloat_bits(values)));
#endif
  _mm256_mask_storeu_epi16(to, first(count), bits);
}

/// The table lies in four registers, as 64 words of four entries each.
KILN_INLINE Floats look_up(const ByteTable& table, Ints index) {
  const auto part = [&](int i) KILN_LAMBDA { return load_as<__m512i>(table.bytes + i * sizeof(__m512i)); };
  const __m512i word = raw(index >> 2);
  const Ints low = ints(_mm512_permutex2var_epi32(part(0), word, part(1)));
  const Ints high = ints(_mm512_permutex2var_epi32(part(2), word, part(3)));
  const __m512i on_top = _mm512_rolv_epi32(raw(index < 128 ? low : high), raw(~index << 3));
  return to_floats(ints(on_top) >> 24);
}

#if defined(__AVX512BF16__)
/// Each lane holds two bfloat16.
KILN_INLINE Floats dot(Floats input, Floats weights, Floats sum) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(input), "v"(weights));
  return sum;
}
#endif

#if defined(__AVX512VNNI__)
constexpr Int8Form int8_form = Int8Form::unsigned_bytes;
KILN_INLINE Ints dot(Ints input, Ints weights, Ints sum) {
  // As an intrinsic, GCC copies each accumulator to another register and back.
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(input), "v"(weights));
  return sum;
}
#else
constexpr Int8Form int8_form = Int8Form::words;
KILN_INLINE Ints dot(Ints input, Ints weights, Ints sum) {
  asm("vpaddd %1, %0, %0" : "+v"(sum) : "v"(_mm512_madd_epi16(raw(input), raw(weights))));
  return sum;
}
#endif

}  // namespace kiln::cpu::KILN_ISA
