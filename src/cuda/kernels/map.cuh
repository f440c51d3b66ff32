// Elementwise work. A thread takes PACKS packs that lie a grid apart, and loads them all before it stores one.

template <int V>
DEVICE void run(const Args& args) {
  Operands<V> operands[PACKS];
  Offset destinations[PACKS];
  begin_kernel();
#pragma unroll
  for (int p = 0; p < PACKS; ++p) {
    // A branch here would make each pack wait for the one before.
    const auto at = element(args, min(int(thread_number() + p * gridDim.x * THREADS), int(args.element_count) - 1));
    destinations[p] = at[0];
    for_each_operand(args, operands[p], [&](int track, const auto* first, auto& values, Offset step, bool packed) {
      if (V > 1 && packed) {
        const auto pack = load_pack<V>(first + at[track]);
#pragma unroll
        for (int i = 0; i < V; ++i) values[i] = pack[i];
      } else {
#pragma unroll
        for (int i = 0; i < V; ++i) values[i] = widen(first[at[track] + i * step]);
      }
    });
  }
#pragma unroll
  for (int p = 0; p < PACKS; ++p) {
    if (int(thread_number() + p * gridDim.x * THREADS) >= args.element_count) continue;
    Result results[V];
#pragma unroll
    for (int i = 0; i < V; ++i) results[i] = compute(args, operands[p], i);
    store_result(args, args.output + destinations[p], results);
  }
}

extern "C" __global__ void __launch_bounds__(THREADS) kernel(const Args args) {
  args.packed ? run<WIDTH>(args) : run<1>(args);
}
