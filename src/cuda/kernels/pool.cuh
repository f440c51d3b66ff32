// Pooling over up to three axes, with a thread for each pack of outputs.
#include "larger.cuh"
#include "scalar.cuh"

enum { MAXIMUM, AVERAGE, AVERAGE_WITH_PADDING };

// How many taps of a window at `start` fall on positions from 0 up to `size`.
template <int TAPS, int DILATION>
DEVICE int taps_within(int start, int size) {
  const int first = (max(-start, 0) + DILATION - 1) / DILATION;
  return max(min(TAPS, (max(size - start, 0) + DILATION - 1) / DILATION) - first, 0);
}

DEVICE int counted_taps(const Args& args, int z, int y, int x) {
  if constexpr (KIND == AVERAGE) {
    return taps_within<TAPS0, DILATION0>(z - args.pad0, args.size0) *
           taps_within<TAPS1, DILATION1>(y - args.pad1, args.size1) *
           taps_within<TAPS2, DILATION2>(x - args.pad2, args.size2);
  } else {
    return taps_within<TAPS0, DILATION0>(z, args.padded_size0) * taps_within<TAPS1, DILATION1>(y, args.padded_size1) *
           taps_within<TAPS2, DILATION2>(x, args.padded_size2);
  }
}

template <class T>
DEVICE auto least() {
  if constexpr (is_same<Wide<T>, float>) {
    return -scalar::infinity();
  } else {
    return scalar::lowest<T>;
  }
}

template <int V>
DEVICE void run(const Args& args) {
  if (thread_number() >= args.element_count) return;
  const auto at = element(args, thread_number());
  constexpr int UNROLLED = TAPS1 * TAPS2 <= 25 ? TAPS1 : 1;
  const auto nothing = pack_of<Input, V>(KIND == MAXIMUM ? least<Input>() : 0);
  auto best = nothing;
  Wide<Input> results[V] = {};
  begin_kernel();

  for (int i = 0; i < TAPS0; ++i) {
#pragma unroll UNROLLED
    for (int j = 0; j < TAPS1; ++j) {
#pragma unroll 8
      for (int k = 0; k < TAPS2; ++k) {
        const int z = at[2] - args.pad0 + i * DILATION0;
        const int y = at[3] - args.pad1 + j * DILATION1;
        const int x = at[4] - args.pad2 + k * DILATION2;
        auto pack = nothing;
        if (uint32_t(z) < args.size0 && uint32_t(y) < args.size1 && uint32_t(x) < args.size2) {
          pack = load_pack<V>(args.input + (at[1] + z * args.stride0 + y * args.stride1 + x * args.stride2));
        }
        if constexpr (KIND == MAXIMUM) {
          best = larger(best, pack);
        } else {
#pragma unroll
          for (int v = 0; v < V; ++v) results[v] += pack[v];
        }
      }
    }
  }
  const float share = 1.f / max(counted_taps(args, at[2], at[3], at[4]), 1);
#pragma unroll
  for (int v = 0; v < V; ++v) {
    if constexpr (KIND == MAXIMUM) {
      results[v] = best[v];
    } else {
      results[v] *= share;
    }
  }
  store_result(args, args.output + at[0], results);
}

extern "C" __global__ void __launch_bounds__(THREADS, 3) kernel(const Args args) {
  args.packed ? run<WIDTH>(args) : run<1>(args);
}
