// An element's place is the number of better ones. Counting them is more work than selecting and sorting, but it has
// no barriers between its steps, and one row can fill the GPU. LANES threads, one or a warp, count for an element.
#include "top_k_row.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) kernel(const Args args) {
  extern __shared__ __align__(16) uint32_t ranks[];
  int index = blockIdx.x;
  const int slice = split(index, args.slices), lane = threadIdx.x % LANES;
  const TopKRow mine(args, index);
  begin_kernel();
  // What pads the row is worse than any element.
#pragma unroll 10
  for (int i = threadIdx.x; i < args.padded; i += THREADS) ranks[i] = i < args.length ? mine.rank(i) : 0;
  __syncthreads();

  for (int position = int(threadIdx.x / LANES) * args.slices + slice; position < args.length;
       position += THREADS / LANES * args.slices) {
    const uint64_t key = key_of(ranks[position], position);
    int place = 0;
    for (int first = 0; first < args.padded && place < args.k; first += 4 * LANES * PACKS) {
      int better = 0;
#pragma unroll
      for (int pack = 0; pack < PACKS; ++pack) {
        const int other = first + 4 * (pack * LANES + lane);
        const auto others = load_pack<4>(ranks + other);
#pragma unroll
        for (int i = 0; i < 4; ++i) better += key_of(others[i], other + i) > key;
      }
#pragma unroll
      for (int distance = 1; distance < LANES; distance *= 2) better += __shfl_xor_sync(ALL_LANES, better, distance);
      place += better;
    }
    if (lane == 0 && place < args.k) mine.store(place, position);
  }
}
