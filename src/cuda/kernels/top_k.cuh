// The k best elements of each row, with a block for each. The walk's tracks are the input, the values and the
// positions.
#include "scalar.cuh"
#include "select.cuh"

template <class T>
DEVICE uint32_t rank_of(T value) {
  if constexpr (scalar::is_float<T>) {
    return ordered(value);
  } else {
    return uint32_t(value) ^ (scalar::is_signed<T> ? 1u << 31 : 0);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) kernel(const Args args) {
  extern __shared__ uint64_t best[];
  begin_kernel();
  const auto at = row(args, blockIdx.x);
  const auto* const elements = args.input + at[0];
  const auto for_each_key = [&](auto visit) {
    // Loading a batch first keeps several loads in flight: they cannot move past the visits' atomics.
    constexpr int BATCH = 8;
    for (int first = threadIdx.x; first < args.length; first += BATCH * THREADS) {
      uint32_t ranks[BATCH];
#pragma unroll
      for (int i = 0; i < BATCH; ++i) {
        ranks[i] = rank_of(widen(elements[min(first + i * THREADS, int(args.length) - 1) * args.input_step]));
      }
#pragma unroll
      for (int i = 0; i < BATCH; ++i) {
        if (first + i * THREADS < args.length) visit(key_of(LARGEST ? ranks[i] : ~ranks[i], first + i * THREADS));
      }
    }
  };
  select_best(for_each_key, args.length, args.k, args.capacity, best);
  for (int i = threadIdx.x; i < args.k; i += THREADS) {
    const int position = position_of(best[i]);
    store_result(args, args.values + (at[1] + i * args.values_step),
                 load_pack<1>(elements + position * args.input_step));
    args.positions[at[2] + i * args.positions_step] = position;
  }
}
