// With POOLED, the epilogue also stores the maximum of each 2x2 square of results. A warp's 16 pixels are then two
// rows of eight from an even row and column on, so a lane has one column of a square, and lane ^ 4 the other.
#pragma once

#include "tile_epilogue.cuh"

#ifndef POOLED
using PooledEpilogue = TileEpilogue;
#else
#include "larger.cuh"

class PooledEpilogue : public TileEpilogue {
 public:
  DEVICE void place(const Args& args, int half, const Position& position) {
    TileEpilogue::place(args, half, position);
    if (half == 1) {
      has_lower_ = position.valid;
      return;
    }
    const int y = position.y / 2, x = position.x / 2;
    stores_ = position.valid && threadIdx.x % 8 < 4 && y < args.pooled_height && x < args.pooled_width;
    has_right_ = position.x + 1 < args.out_width;
    offset_ = position.n * args.pooled_n + y * args.pooled_y + x * args.pooled_x;
  }

  template <class Keep = KeepNothing>
  DEVICE void finish(const Args& args, const Accumulator (&sums)[ACCUMULATORS], const float* table, int first_filter,
                     char* staging, Keep keep = {}) {
    uint32_t upper[8 * sizeof(Kept) / 4];
    TileEpilogue::finish(args, sums, table, first_filter, staging, [&](int span, int half, auto results) {
      keep(span, half, results);
      if (half == 0) {
        memcpy(upper, &results, sizeof(results));
        return;
      }
      decltype(results) most;
      memcpy(&most, upper, sizeof(most));
      if (has_lower_) most = larger(most, results);
      const auto right = from_other_column(most);
      if (has_right_) most = larger(most, right);
      const int channel = first_filter + span * 32 + threadIdx.x % 4 * (sizeof(most) / sizeof(Kept)) - POOLED_FIRST;
      store_if(stores_ && uint32_t(channel) < POOLED_CHANNELS, args.pooled + (offset_ + channel), most);
    });
  }

 private:
  template <class Results>
  static DEVICE Results from_other_column(Results results) {
    uint32_t words[sizeof(Results) / 4];
    memcpy(words, &results, sizeof(results));
#pragma unroll
    for (uint32_t& word : words) word = __shfl_xor_sync(ALL_LANES, word, 4);
    memcpy(&results, words, sizeof(results));
    return results;
  }

  Offset offset_;
  bool stores_, has_lower_, has_right_;
};

#endif
