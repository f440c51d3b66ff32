// NonZero. Each block lists the true flags of one chunk. It counts those of all others itself, which takes less time
// than another launch.
#include "select.cuh"
#include "walk.cuh"

// Adds this thread's share of the true flags to `all`, and of those before `first` to `earlier`.
DEVICE void count_flags(const Args& args, int first, int& earlier, int& all) {
  const int packed = args.is_packed ? args.length / 16 * 16 : 0;
#pragma unroll 4
  for (int i = 16 * threadIdx.x; i < packed; i += 16 * THREADS) {
    const auto words = load_pack<4>(reinterpret_cast<const uint32_t*>(args.flags + i));
    int count = 0;
#pragma unroll
    for (int w = 0; w < 4; ++w) count += __popc(((words[w] & 0x7f7f7f7f) + 0x7f7f7f7f | words[w]) & 0x80808080);
    all += count;
    if (i < first) earlier += count;
  }
#pragma unroll 4
  for (int i = packed + threadIdx.x; i < args.length; i += THREADS) {
    const int count = reinterpret_cast<const uint8_t*>(args.flags)[i * args.flag_step] != 0;
    all += count;
    if (i < first) earlier += count;
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) kernel(const Args args) {
  __shared__ int sums[2];
  if (threadIdx.x < 2) sums[threadIdx.x] = 0;
  __syncthreads();
  begin_kernel();
  const int first = blockIdx.x * args.chunk, end = min(first + int(args.chunk), int(args.length));
  const auto flag_at = [&](int i) {
    return i < end && reinterpret_cast<const uint8_t*>(args.flags)[i * args.flag_step] != 0;
  };
  bool flag = flag_at(first + threadIdx.x);
  int earlier = 0, all = 0;
  count_flags(args, first, earlier, all);
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) {
    earlier += __shfl_xor_sync(ALL_LANES, earlier, distance);
    all += __shfl_xor_sync(ALL_LANES, all, distance);
  }
  if (threadIdx.x % 32 == 0) {
    atomicAdd(sums, earlier);
    atomicAdd(sums + 1, all);
  }
  __syncthreads();
  earlier = sums[0];
  all = sums[1];
  if (thread_number() == 0) *args.count = all;

  for (int i = first + threadIdx.x; i - int(threadIdx.x) < end; i += THREADS) {
    const int place = earlier + sum_before(flag);
    if (flag) args.places[place * args.place_step] = i;
    if (i >= all && i < end) args.places[i * args.place_step] = 0;
    earlier += __syncthreads_count(flag);
    flag = flag_at(i + THREADS);
  }
}
