#pragma once

#include <arm_neon.h>

#define KILN_LANES 4
#include "cpu/simd/common.h"

namespace kiln::cpu::KILN_ISA {

constexpr int registers = 32;

KILN_INLINE Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
KILN_INLINE Floats max(Floats a, Floats b) { return vmaxq_f32(a, b); }
KILN_INLINE Floats min(Floats a, Floats b) { return vminq_f32(a, b); }
KILN_INLINE Floats sqrt(Floats x) { return vsqrtq_f32(x); }
KILN_INLINE Floats floor(Floats x) { return vrndmq_f32(x); }
KILN_INLINE Floats round(Floats x) { return vrndnq_f32(x); }
KILN_INLINE Ints nearest(Floats x) { return vcvtnq_s32_f32(x); }
KILN_INLINE Floats zip_low(Floats a, Floats b) { return vzip1q_f32(a, b); }
KILN_INLINE Floats zip_high(Floats a, Floats b) { return vzip2q_f32(a, b); }

KILN_INLINE Floats load(const int8_t* from) {
  return vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(load_as<uint32_t>(from))))));
}
KILN_INLINE Floats load(const uint8_t* from) {
  return vcvtq_f32_u32(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(load_as<uint32_t>(from))))));
}
KILN_INLINE Floats load(const HalfBits* from) { return vcvt_f32_f16(load_as<float16x4_t>(from)); }

template <class Byte>
  requires(sizeof(Byte) == 1)
KILN_INLINE void store(Byte* to, Floats values) {
  const int16x4_t words = vmovn_s32(nearest(values));
  const int8x8_t bytes = vmovn_s16(vcombine_s16(words, words));
  __builtin_memcpy(to, &bytes, lanes);
}
KILN_INLINE void store(HalfBits* to, Floats values) {
  const float16x4_t halves = vcvt_f16_f32(values);
  __builtin_memcpy(to, &halves, sizeof halves);
}

KILN_INLINE Floats look_up(const ByteTable& table, Ints index) {
  return Floats{table.floats[index[0]], table.floats[index[1]], table.floats[index[2]], table.floats[index[3]]};
}

#if defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
/// Each lane holds two bfloat16.
KILN_INLINE Floats dot(Floats input, Floats weights, Floats sum) {
  return vbfdotq_f32(sum, vreinterpretq_bf16_f32(input), vreinterpretq_bf16_f32(weights));
}
#endif

#if defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC)
using Halves = float16x8_t;
KILN_INLINE Halves to_halves(Floats low, Floats high) { return vcvt_high_f16_f32(vcvt_f16_f32(low), high); }
KILN_INLINE Floats low_floats(Halves values) { return vcvt_f32_f16(vget_low_f16(values)); }
KILN_INLINE Floats high_floats(Halves values) { return vcvt_high_f32_f16(values); }
template <int Lane>
KILN_INLINE Halves fma_by_lane(Halves a, Halves b, Halves sum) {
  // As an intrinsic, GCC first copies the lane to a whole register.
  asm("fmla %0.8h, %1.8h, %2.h[%c3]" : "+w"(sum) : "w"(b), "x"(a), "n"(Lane));
  return sum;
}
#endif

#if defined(__ARM_FEATURE_DOTPROD)
constexpr Int8Form int8_form = Int8Form::signed_bytes;
KILN_INLINE Ints dot(Ints input, Ints weights, Ints sum) {
  return vdotq_s32(sum, vreinterpretq_s8_s32(input), vreinterpretq_s8_s32(weights));
}
#else
constexpr Int8Form int8_form = Int8Form::words;
KILN_INLINE Ints dot(Ints input, Ints weights, Ints sum) {
  const int16x8_t a = vreinterpretq_s16_s32(input);
  const int16x8_t b = vreinterpretq_s16_s32(weights);
  return vaddq_s32(sum, vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)));
}
#endif

}  // namespace kiln::cpu::KILN_ISA

#include "cpu/simd/unmasked.h"
