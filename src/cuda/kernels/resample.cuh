// A separable filter given by tables. Track 2 + AXIS of the walk is the first entry of an output's row in that table.

template <int AXIS, class At>
DEVICE Offset moved_from(const Args& args, const At& at) {
  if constexpr (AXIS == AXES) {
    return at[1];
  } else {
    const Table taps = table(args, Int<AXIS>());
    return taps.indices[at[2 + AXIS]] * taps.stride + moved_from<AXIS + 1>(args, at);
  }
}

template <int AXIS, int V, class At>
DEVICE void add_taps(const Args& args, const At& at, Offset offset, float weight, float (&sums)[V]) {
  if constexpr (AXIS == AXES) {
    const auto pack = load_pack<V>(args.input + offset);
#pragma unroll
    for (int i = 0; i < V; ++i) sums[i] = fmaf(weight, pack[i], sums[i]);
  } else {
    const Table taps = table(args, Int<AXIS>());
#pragma unroll 2
    for (int tap = 0; tap < taps.taps; ++tap) {
      const Offset entry = at[2 + AXIS] + tap;
      add_taps<AXIS + 1>(args, at, offset + taps.indices[entry] * taps.stride,
                         taps.taps == 1 ? weight : weight * taps.weights[entry], sums);
    }
  }
}

template <int V>
DEVICE void run(const Args& args) {
  if (thread_number() >= args.element_count) return;
  const auto at = element(args, thread_number());
  if constexpr (ONLY_MOVES) {
    const Offset source = moved_from<0>(args, at);
    begin_kernel();
    store_result(args, args.output + at[0], load_pack<V>(args.input + source));
  } else {
    begin_kernel();
    float sums[V] = {};
    add_taps<0>(args, at, at[1], 1.f, sums);
    store_result(args, args.output + at[0], sums);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, 3) kernel(const Args args) {
  args.packed ? run<WIDTH>(args) : run<1>(args);
}
