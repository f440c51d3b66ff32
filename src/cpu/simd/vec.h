#pragma once

// The vector types of the instruction set that this file is compiled for, in the namespace that KILN_ISA names.
//
// A file that includes this one may call no inline function from outside that namespace, not even std::min: the linker
// keeps one copy of such a function, and might keep the one that other processors cannot run.

#include <cstdint>

#include "cpu/kernels/kernels.h"

#if defined(KILN_PORTABLE)
#include "cpu/simd/portable.h"
#elif defined(__AVX512F__)
#include "cpu/simd/avx512.h"
#elif defined(__AVX2__)
#include "cpu/simd/avx2.h"
#else
#include "cpu/simd/neon.h"
#endif

namespace kiln::cpu::KILN_ISA {

template <class T>
KILN_INLINE T least(T a, T b) {
  return b < a ? b : a;
}

/// How many lanes `left` elements fill.
KILN_INLINE int lanes_for(int64_t left) { return static_cast<int>(least<int64_t>(left, lanes)); }

/// Calls `visit` with each number below Count, in a form that can index registers and be a template argument.
template <int Value>
struct Index {
  static constexpr int value = Value;
  constexpr operator int() const { return Value; }  // NOLINT(google-explicit-constructor)
};
template <int Count, class Visit>
KILN_INLINE void unroll(const Visit& visit) {
  if constexpr (Count > 0) {
    unroll<Count - 1>(visit);
    visit(Index<Count - 1>{});
  }
}

KILN_INLINE Ints lane_numbers() {
  Ints numbers = {};
  unroll<lanes>([&](int i) KILN_LAMBDA { numbers[i] = i; });
  return numbers;
}

/// Every lane of the result has the combination of all.
template <class Combine>
KILN_INLINE Floats across_lanes(Floats x, const Combine& combine) {
  for (int width = lanes; width > 1; width /= 2) x = combine(zip_low(x, x), zip_high(x, x));
  return x;
}

/// Turns a square's rows into its columns.
KILN_INLINE void transpose(Floats (&rows)[lanes]) {
  constexpr int half = lanes / 2;
  unroll<__builtin_ctz(lanes)>([&](int) KILN_LAMBDA {
    Floats zipped[lanes];
    unroll<half>([&](int i) KILN_LAMBDA {
      zipped[2 * i] = zip_low(rows[i], rows[i + half]);
      zipped[2 * i + 1] = zip_high(rows[i], rows[i + half]);
    });
    unroll<lanes>([&](int i) KILN_LAMBDA { rows[i] = zipped[i]; });
  });
}

}  // namespace kiln::cpu::KILN_ISA
