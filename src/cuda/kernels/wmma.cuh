// The warp-wide tensor-core instructions that Volta has too, on squares of 16 by 16. Which lane holds which element
// differs between GPUs, so nothing here depends on it.
#pragma once

template <class T>
using Fragment = uint32_t[sizeof(T) == 1 ? 2 : 8];

#define EIGHT(constraint, x)                                                                                  \
  constraint(x[0]), constraint(x[1]), constraint(x[2]), constraint(x[3]), constraint(x[4]), constraint(x[5]), \
      constraint(x[6]), constraint(x[7])

// From shared memory, where lines are `pitch` elements apart. A line runs ALONG_DEPTH, or across it.
template <bool IS_LEFT, bool ALONG_DEPTH = true>
DEVICE void load_fragment(Fragment<Half>& fragment, uint32_t first, int pitch) {
#define LOAD(operand, layout)                                                      \
  asm volatile("wmma.load." operand ".sync.aligned." layout                        \
               ".m16n16k16.shared.f16 {%0, %1, %2, %3, %4, %5, %6, %7}, [%8], %9;" \
               : EIGHT("=r", fragment)                                             \
               : "r"(first), "r"(pitch)                                            \
               : "memory")
  if constexpr (IS_LEFT && ALONG_DEPTH) LOAD("a", "row");
  if constexpr (IS_LEFT && !ALONG_DEPTH) LOAD("a", "col");
  if constexpr (!IS_LEFT && ALONG_DEPTH) LOAD("b", "col");
  if constexpr (!IS_LEFT && !ALONG_DEPTH) LOAD("b", "row");
#undef LOAD
}

// Bytes, from sm_72 on. Lines run along the depth.
template <bool IS_LEFT>
DEVICE void load_fragment(Fragment<int8_t>& fragment, uint32_t first, int pitch) {
#define LOAD(operand, layout)                                                                          \
  asm volatile("wmma.load." operand ".sync.aligned." layout ".m16n16k16.shared.s8 {%0, %1}, [%2], %3;" \
               : "=r"(fragment[0]), "=r"(fragment[1])                                                  \
               : "r"(first), "r"(pitch)                                                                \
               : "memory")
  if constexpr (IS_LEFT) LOAD("a", "row");
  if constexpr (!IS_LEFT) LOAD("b", "col");
#undef LOAD
}

// Adds to eight sums. The operands were loaded that way.
template <bool A_ALONG = true, bool B_ALONG = true>
DEVICE void wmma(float* sums, const Fragment<Half>& a, const Fragment<Half>& b) {
#define MULTIPLY(layouts)                                                                                     \
  asm volatile("wmma.mma.sync.aligned." layouts                                                               \
               ".m16n16k16.f32.f32 {%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9, %10, %11, %12, %13, %14, %15}," \
               " {%16, %17, %18, %19, %20, %21, %22, %23}, {%0, %1, %2, %3, %4, %5, %6, %7};"                 \
               : EIGHT("+f", sums)                                                                            \
               : EIGHT("r", a), EIGHT("r", b))
  if constexpr (A_ALONG && B_ALONG) MULTIPLY("row.col");
  if constexpr (A_ALONG && !B_ALONG) MULTIPLY("row.row");
  if constexpr (!A_ALONG && B_ALONG) MULTIPLY("col.col");
  if constexpr (!A_ALONG && !B_ALONG) MULTIPLY("col.row");
#undef MULTIPLY
}

DEVICE void wmma(int* sums, const Fragment<int8_t>& a, const Fragment<int8_t>& b) {
  asm volatile(
      "wmma.mma.sync.aligned.row.col.m16n16k16.s32.s8.s8.s32 {%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9}, {%10, %11},"
      " {%0, %1, %2, %3, %4, %5, %6, %7};"
      : EIGHT("+r", sums)
      : "r"(a[0]), "r"(a[1]), "r"(b[0]), "r"(b[1]));
}

// A warp's own shared memory. With this pitch, reading it meets no bank conflict.
template <class Sum>
struct alignas(32) WmmaScratch {
  static constexpr int PITCH = 24;
  Sum items[16][PITCH];
};

// Moves a square's sums to the lanes and places where two mma.sync would have left them, which epilogues expect.
template <class Sum>
DEVICE void arrange_as_mma(Sum* sums, WmmaScratch<Sum>& scratch) {
#define STORE(type, constraint)                                                                                      \
  asm volatile("wmma.store.d.sync.aligned.row.m16n16k16.shared." type " [%8], {%0, %1, %2, %3, %4, %5, %6, %7}, %9;" \
               :                                                                                                     \
               : EIGHT(constraint, sums), "r"(uint32_t(__cvta_generic_to_shared(&scratch))), "r"(int(scratch.PITCH)) \
               : "memory")
  if constexpr (is_same<Sum, float>) {
    STORE("f32", "f");
  } else {
    STORE("s32", "r");
  }
#undef STORE
  __syncwarp();
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const auto pair = load_pack<2>(&scratch.items[lane / 4 + i % 2 * 8][lane % 4 * 2 + i / 2 * 8]);
    sums[2 * i] = pair[0];
    sums[2 * i + 1] = pair[1];
  }
  __syncwarp();
}

// The other way, for a left operand of halves.
DEVICE void arrange_for_wmma(Fragment<Half>& fragment, const uint32_t (&pairs)[4], WmmaScratch<float>& scratch) {
  constexpr int PAIRS_PITCH = 12;
  const int lane = threadIdx.x % 32;
  uint32_t* const square = reinterpret_cast<uint32_t*>(scratch.items);
#pragma unroll
  for (int i = 0; i < 4; ++i) square[(lane / 4 + i % 2 * 8) * PAIRS_PITCH + i / 2 * 4 + lane % 4] = pairs[i];
  __syncwarp();
  load_fragment<true>(fragment, __cvta_generic_to_shared(square), 2 * PAIRS_PITCH);
  __syncwarp();
}

#undef EIGHT
