// The k best elements of each row, with a block for each.
#include "select.cuh"
#include "top_k_row.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, 1) kernel(const Args args) {
  extern __shared__ uint64_t best[];
  const TopKRow mine(args, blockIdx.x);
  begin_kernel();
  const auto for_each_key = [&](auto visit) {
    // Loading a batch first keeps several loads in flight: they cannot move past the visits' atomics.
    constexpr int BATCH = 8;
    for (int first = threadIdx.x; first < args.length; first += BATCH * THREADS) {
      uint32_t ranks[BATCH];
#pragma unroll
      for (int i = 0; i < BATCH; ++i) ranks[i] = mine.rank(min(first + i * THREADS, int(args.length) - 1));
#pragma unroll
      for (int i = 0; i < BATCH; ++i) {
        if (first + i * THREADS < args.length) visit(key_of(ranks[i], first + i * THREADS));
      }
    }
  };
  select_best(for_each_key, args.length, args.k, args.capacity, best);
  for (int i = threadIdx.x; i < args.k; i += THREADS) mine.store(i, position_of(best[i]));
}
