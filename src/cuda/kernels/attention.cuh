// What the attention kernels share. A warp takes 16 queries at a time past KEYS keys, and holds their scores as tensor
// cores do: a lane has two rows, lane / 4 and eight further on, and two of every eight columns.
#pragma once

#include "operator_epilogue.cuh"

constexpr int SCORES = KEYS / 2;

DEVICE int key_of_score(int i) { return i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2; }
DEVICE int row_of_score(int i) { return i / 2 % 2; }

// Scales a block's scores, adds their bias, and masks those of keys past the last.
class ScoreBias {
 public:
  // Starts the loads, whose latency the product of queries and keys may hide.
  DEVICE ScoreBias(const Args& args, const StackIndex& head, int first_query, int first_key)
      : keys_(args.keys - first_key) {
#ifdef HAS_BIAS
#pragma unroll
    for (int i = 0; i < SCORES; ++i) {
      const int query = min(first_query + int(threadIdx.x % 32 / 4) + 8 * row_of_score(i), args.out_width - 1);
      values_[i] = key_of_score(i) < keys_ ? widen(*head.in(bias(args), query, first_key + key_of_score(i))) : 0.f;
    }
#endif
  }

  DEVICE void apply(const Args& args, float (&scores)[SCORES]) const {
#pragma unroll
    for (int i = 0; i < SCORES * SCALES_EARLY; ++i) scores[i] = fmaf(scores[i], args.scale, values_[i]);
    if (keys_ >= KEYS || args.last_keys == KEYS) return;
#pragma unroll
    for (int i = 0; i < SCORES; ++i) scores[i] = key_of_score(i) < args.last_keys ? scores[i] : -scalar::infinity();
  }

 private:
  int keys_;
  float values_[SCORES] = {};
};

// Unless SCALES_EARLY, the scale is positive, and costs nothing: it shares an instruction with the maximum's
// subtraction.
class OnlineSoftmax {
 public:
  // Turns scores into their exponentials. The sums of the blocks before must then be rescaled.
  DEVICE void advance(const Args& args, float (&scores)[SCORES]) {
    const float scale = SCALES_EARLY ? 1.f : args.scale * scalar::LOG2_E;
    const auto power = [](float a) { return SCALES_EARLY ? scalar::quick_exp(a) : scalar::quick_exp2(a); };
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float* const mine = scores + 2 * row;
      float tops[] = {mine[0], mine[1]};
#pragma unroll
      for (int i = 4; i < SCORES; i += 4) tops[0] = fmaxf(tops[0], mine[i]), tops[1] = fmaxf(tops[1], mine[i + 1]);
      float top = fmaxf(tops[0], tops[1]);
      top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, 1));
      top = fmaxf(top, __shfl_xor_sync(ALL_LANES, top, 2));
      top = fmaxf(__fmul_rn(top, scale), tops_[row]);
      const float base = top == -scalar::infinity() ? 0.f : top;  // keys that are not masked may follow
      factors_[row] = power(tops_[row] - base);
      tops_[row] = top;
      float totals[] = {totals_[row] * factors_[row], 0.f};
#pragma unroll
      for (int i = 0; i < SCORES; i += 4) {
        totals[0] += mine[i] = power(fmaf(mine[i], scale, -base));
        totals[1] += mine[i + 1] = power(fmaf(mine[i + 1], scale, -base));
      }
      totals_[row] = totals[0] + totals[1];
    }
  }

  DEVICE void rescale(float (&sums)[ACCUMULATORS]) const {
#pragma unroll
    for (int i = 0; i < ACCUMULATORS; ++i) sums[i] *= factors_[row_of_score(i)];
  }

  DEVICE void finish(const Args& args, const StackIndex& head, int first_query, float (&sums)[ACCUMULATORS],
                     char* staging) const {
    Epilogue epilogue;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      epilogue.place(args, row, head.position(args, first_query + threadIdx.x % 32 / 4 + 8 * row));
      float total = totals_[row] + __shfl_xor_sync(ALL_LANES, totals_[row], 1);
      total += __shfl_xor_sync(ALL_LANES, total, 2);
      const float share = scalar::quick_reciprocal(total);
#pragma unroll
      for (int i = 0; i < ACCUMULATORS; ++i) {
        if (row_of_score(i) == row) sums[i] = ZEROES_NAN && !(total > 0.f) ? 0.f : sums[i] * share;
      }
      // The rounding of so large a maximum could take the exponentials out of a half's range.
      if constexpr (!SCALES_EARLY) {
        if (fabsf(tops_[row]) > 1 << 26) *args.overflow = 1;
      }
    }
    epilogue.prefetch(args, 0);
    epilogue.finish(args, sums, nullptr, 0, staging);
  }

 private:
  float tops_[2] = {-scalar::infinity(), -scalar::infinity()}, totals_[2] = {}, factors_[2];
};

// The left operands of the product with the values.
DEVICE void to_fragments(const float (&scores)[SCORES], uint32_t (&fragments)[KEYS / 16][4]) {
#pragma unroll
  for (int i = 0; i < SCORES; i += 2) fragments[i / 8][i % 8 / 2] = two_halves(scores[i], scores[i + 1]);
}
