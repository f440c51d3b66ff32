// The epilogue of a product of two activations. It has no biases, and no packed weights to order its columns, so lanes
// exchange their sums until each has neighbouring channels.
#pragma once

#define WITHOUT_BIAS
constexpr int BIAS_CLASSES = 0, SCALED = 0;
DEVICE int bias_class_of(const Args&, const Position&) { return 0; }

#include "tile_epilogue.cuh"

class Epilogue : public TileEpilogue {
 public:
  DEVICE void finish(const Args& args, float (&sums)[ACCUMULATORS], const float* table, int first_column,
                     char* staging) {
    for_each_span([&](auto width, int span) {
#pragma unroll
      for (int i = 0; i < 4; ++i) gather(width, sums + span * 16 + i);
    });
    TileEpilogue::finish(args, sums, table, first_column, staging);
  }

 private:
  // Of two lanes, the lower keeps its `low` and the higher its `high`, and they trade the others.
  static DEVICE void trade(float& low, float& high, int distance) {
    const bool is_higher = threadIdx.x & distance;
    const float received = __shfl_xor_sync(ALL_LANES, is_higher ? low : high, distance);
    low = is_higher ? received : low;
    high = is_higher ? high : received;
  }

  // Transposes four lanes by four groups of eight columns, which are four sums apart.
  static DEVICE void gather(Int<8>, float* sums) {
    trade(sums[0], sums[4], 1);
    trade(sums[8], sums[12], 1);
    trade(sums[0], sums[8], 2);
    trade(sums[4], sums[12], 2);
  }

  static DEVICE void gather(Int<4>, float* sums) {
    const int lane = threadIdx.x % 32;
    const float groups[] = {sums[0], sums[4]};
#pragma unroll
    for (int pair = 0; pair < 2; ++pair) {
      const int source = lane / 4 * 4 + lane % 2 * 2 + pair;
      const float first = __shfl_sync(ALL_LANES, groups[0], source), second = __shfl_sync(ALL_LANES, groups[1], source);
      sums[pair * 4] = lane % 4 < 2 ? first : second;
    }
  }
};
