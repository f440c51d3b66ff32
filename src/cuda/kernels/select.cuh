// Finds and sorts the largest of many distinct keys, with one block of THREADS threads.
#pragma once

#include "rank.cuh"

// The sum of `value` over the threads before this one.
DEVICE int sum_before(int value) {
  __shared__ int warp_sums[THREADS / 32];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  int sum = value;
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const int earlier = __shfl_up_sync(ALL_LANES, sum, distance);
    if (lane >= distance) sum += earlier;
  }
  if (lane == 31) warp_sums[warp] = sum;
  __syncthreads();
  for (int earlier = 0; earlier < warp; ++earlier) sum += warp_sums[earlier];
  return sum - value;
}

// A key that from `wanted` to `capacity` of the keys reach, or 0 if there are too few. Settles a digit in each pass.
template <class Keys>
DEVICE uint64_t find_threshold(Keys for_each_key, int wanted, int capacity) {
  constexpr int DIGIT_BITS = 11, BINS = 1 << DIGIT_BITS, SHARE = BINS / THREADS;
  __shared__ int bins[BINS];  // by falling digit
  __shared__ int cut_bin, cut_above, cut_count;
  int* const mine = bins + threadIdx.x * SHARE;
  uint64_t threshold = 0, settled = 0;
  for (int above = 0, shift = 64 - DIGIT_BITS;; shift = max(shift - DIGIT_BITS, 0)) {
    for (int i = 0; i < SHARE; ++i) mine[i] = 0;
    __syncthreads();
    if (threadIdx.x == 0) cut_bin = -1;
    for_each_key([&](uint64_t key) {
      if ((key & settled) == threshold) atomicAdd(bins + (~key >> shift & (BINS - 1)), 1);
    });
    __syncthreads();
    int count = 0;
    for (int i = 0; i < SHARE; ++i) count += mine[i];
    int before = above + sum_before(count);
    for (int i = 0; i < SHARE; before += mine[i++]) {
      if (before >= wanted || before + mine[i] < wanted) continue;
      cut_bin = threadIdx.x * SHARE + i;
      cut_above = before;
      cut_count = mine[i];
    }
    __syncthreads();
    if (cut_bin < 0) return 0;
    threshold |= uint64_t(BINS - 1 - cut_bin) << shift;
    settled = ~0ull << shift;
    above = cut_above;
    if (above + cut_count <= capacity) return threshold;
  }
}

// The steps of a bitonic network that stay within a warp, for runs from `first` to `last` keys long.
DEVICE void sort_in_warps(uint64_t* keys, int size, int first, int last) {
  for (int i = threadIdx.x; i < size; i += THREADS) {
    uint64_t key = keys[i];
    for (int run = first; run <= last; run *= 2) {
#pragma unroll
      for (int distance = 16; distance > 0; distance /= 2) {
        if (distance >= run) continue;
        const uint64_t other = __shfl_xor_sync(ALL_LANES, key, distance);
        if ((key < other) == (((i & run) == 0) == ((i & distance) == 0))) key = other;
      }
    }
    keys[i] = key;
  }
  __syncthreads();
}

// A bitonic network. `keys` has room for the next power of two, and for 32.
DEVICE void sort_falling(uint64_t* keys, int count) {
  const int size = count <= 32 ? 32 : 1 << (32 - __clz(count - 1));
  for (int i = count + threadIdx.x; i < size; i += THREADS) keys[i] = 0;
  __syncthreads();
  sort_in_warps(keys, size, 2, 32);
  for (int run = 64; run <= size; run *= 2) {
    for (int distance = run / 2; distance >= 32; distance /= 2) {
      for (int pair = threadIdx.x; pair < size / 2; pair += THREADS) {
        const int low = 2 * pair - (pair & (distance - 1));
        const uint64_t a = keys[low], b = keys[low + distance];
        if ((a < b) == ((low & run) == 0)) {
          keys[low] = b;
          keys[low + distance] = a;
        }
      }
      __syncthreads();
    }
    sort_in_warps(keys, size, run, run);
  }
}

// Fills `best`, whose `capacity` is a power of two, with the `wanted` largest keys or more, in falling order, and
// returns their number. `for_each_key(visit)` visits this thread's share of at most `most_keys` keys.
template <class Keys>
DEVICE int select_best(Keys for_each_key, int most_keys, int wanted, int capacity, uint64_t* best) {
  __shared__ int taken;
  const uint64_t threshold = most_keys > capacity ? find_threshold(for_each_key, wanted, capacity) : 0;
  if (threadIdx.x == 0) taken = 0;
  __syncthreads();
  for_each_key([&](uint64_t key) {
    if (key >= threshold) best[atomicAdd(&taken, 1)] = key;
  });
  __syncthreads();
  const int count = taken;
  sort_falling(best, count);
  return count;
}
