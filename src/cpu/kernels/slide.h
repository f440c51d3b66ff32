#pragma once

// A depthwise filter that slides along a row, so that each input vector is loaded once for all the outputs it is in.

#include "cpu/simd/vec.h"

namespace kiln::cpu::KILN_ISA {

/// A ragged tile may reach past the row's ends or the last channel, and reads zeros there.
template <class Pixel, int Width, int Stride, bool IsRagged>
KILN_INLINE void slide_tile(const SlidingRow& row, int64_t left, int64_t column) {
  constexpr int span = (sliding_tile - 1) * Stride + Width;
  const auto* pixels = static_cast<const Pixel*>(row.input);
  const int count = lanes_for(row.channels - column);
  const int64_t panel = (row.channels + lanes - 1) & -lanes;
  const int64_t pixel_pitch = row.pixel_pitch;
  const int64_t ahead = pixel_pitch * 2 * sliding_tile * Stride;
  Floats sums[sliding_tile];
  unroll<sliding_tile>([&](int i) KILN_LAMBDA { sums[i] = load(row.bias + column); });
  for (int64_t y = 0; y < row.height; ++y) {
    Floats weights[Width];
    unroll<Width>([&](int x) KILN_LAMBDA { weights[x] = load(row.weights + (y * Width + x) * panel + column); });
    int64_t at = y * row.row_pitch + left * pixel_pitch + column;
    unroll<span>([&](auto x) KILN_LAMBDA {
      Floats input = {};
      if constexpr (!IsRagged) {
        input = load(pixels + at, lanes);
        if constexpr (decltype(x)::value < sliding_tile * Stride) __builtin_prefetch(pixels + at + ahead);
      } else if (static_cast<uint64_t>(left + x) < static_cast<uint64_t>(row.width)) {
        input = load(pixels + at, count);
      }
      at += pixel_pitch;
      unroll<Width>([&](auto tap) KILN_LAMBDA {
        constexpr int start = decltype(x)::value - tap.value;
        if constexpr (start >= 0 && start % Stride == 0 && start / Stride < sliding_tile) {
          sums[start / Stride] = fma(input, weights[tap], sums[start / Stride]);
        }
      });
    });
  }
  float* const results = row.sums + column;
  const int64_t pitch = row.pitch;
  const Floats least = splat(row.least);
  unroll<sliding_tile>([&](int i) KILN_LAMBDA { store(results + i * pitch, max(least, sums[i])); });
}

template <class Pixel, int Width, int Stride>
void slide(const SlidingRow& __restrict row, int64_t left) {
  int64_t column = 0;
  if (left >= 0 && left + int64_t{sliding_tile - 1} * Stride + Width <= row.width) {
    for (; column + lanes <= row.channels; column += lanes) slide_tile<Pixel, Width, Stride, false>(row, left, column);
  }
  for (; column < row.channels; column += lanes) slide_tile<Pixel, Width, Stride, true>(row, left, column);
}

template <class Pixel>
Slide slide_for(int64_t width, int64_t stride) {
  if (width == 3) return stride == 1 ? slide<Pixel, 3, 1> : stride == 2 ? slide<Pixel, 3, 2> : nullptr;
  if (width == 5) return stride == 1 ? slide<Pixel, 5, 1> : stride == 2 ? slide<Pixel, 5, 2> : nullptr;
  return nullptr;
}

}  // namespace kiln::cpu::KILN_ISA
