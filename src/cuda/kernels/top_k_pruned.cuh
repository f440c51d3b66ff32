// As top_k_counting.cuh, for a few of a long row's elements. Each block first drops those that cannot be among them.
#include "top_k_row.cuh"

constexpr int WARPS = THREADS / 32;

// A rank that k elements reach: in each warp, its share of k among the lanes' best ones.
DEVICE uint32_t least_rank(const Args& args, uint32_t best) {
  __shared__ uint32_t of_warp[WARPS];
  const int lane = threadIdx.x % 32;
  int better = 0;
#pragma unroll
  for (int other = 0; other < 32; ++other)
    better += key_of(__shfl_sync(ALL_LANES, best, other), other) > key_of(best, lane);
  if (better == (args.k - 1) / WARPS) of_warp[threadIdx.x / 32] = best;
  __syncthreads();
  uint32_t least = of_warp[lane % WARPS];
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) least = min(least, __shfl_xor_sync(ALL_LANES, least, distance));
  return least;
}

extern "C" __global__ void __launch_bounds__(THREADS) kernel(const Args args) {
  extern __shared__ uint64_t survivors[];
  __shared__ int count;
  int index = blockIdx.x;
  const int slice = split(index, args.slices), lane = threadIdx.x % 32;
  const TopKRow mine(args, index);
  if (threadIdx.x == 0) count = 0;
  begin_kernel();
  uint32_t ranks[MOST_EACH], best = 0;
#pragma unroll
  for (int i = 0; i < MOST_EACH; ++i) {
    const int position = i * THREADS + threadIdx.x;
    ranks[i] = position < args.length ? mine.rank(position) : 0;
    best = max(best, ranks[i]);
  }
  // A lane's position is counted for by its whole warp.
  const int own = (lane * WARPS + threadIdx.x / 32) * args.slices + slice;
  const uint32_t own_rank = own < args.length ? mine.rank(own) : 0, least = least_rank(args, best);
  const auto survives = [&](int i) { return i * THREADS + threadIdx.x < args.length && ranks[i] >= least; };
  int surviving = 0;
#pragma unroll
  for (int i = 0; i < MOST_EACH; ++i) surviving += survives(i);
  int next = atomicAdd(&count, surviving);
#pragma unroll
  for (int i = 0; i < MOST_EACH; ++i) {
    if (survives(i)) survivors[next++] = key_of(ranks[i], i * THREADS + threadIdx.x);
  }
  __syncthreads();

  const int total = count;
  for (uint32_t due = __ballot_sync(ALL_LANES, own < args.length && own_rank >= least); due != 0; due &= due - 1) {
    const int owner = __ffs(due) - 1;
    const uint64_t key = __shfl_sync(ALL_LANES, key_of(own_rank, own), owner);
    int place = 0;
#pragma unroll 4
    for (int i = lane; i < total; i += 32) place += survivors[i] > key;
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) place += __shfl_xor_sync(ALL_LANES, place, distance);
    if (lane == owner && place < args.k) mine.store(place, own);
  }
}
