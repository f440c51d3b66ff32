// One row of a TopK. The walk's tracks are the input, the values and the positions.
#pragma once

#include "rank.cuh"
#include "scalar.cuh"

struct TopKRow {
  const Args& args;
  Offsets<3> at;

  DEVICE TopKRow(const Args& all, int index) : args(all), at(row(all, index)) {}

  // The best element has the highest.
  DEVICE uint32_t rank(int position) const {
    auto value = widen(args.input[at[0] + position * args.input_step]);
    using T = decltype(value);
    const uint32_t rising =
        scalar::is_float<T> ? ordered(value) : uint32_t(value) ^ (scalar::is_signed<T> ? 1u << 31 : 0);
    return LARGEST ? rising : ~rising;
  }

  DEVICE void store(int place, int position) const {
    store_result(args, args.values + (at[1] + place * args.values_step),
                 load_pack<1>(args.input + (at[0] + position * args.input_step)));
    args.positions[at[2] + place * args.positions_step] = position;
  }
};
