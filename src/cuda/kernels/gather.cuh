// Gather, GatherElements and GatherND. The walk's tracks are the output, the data and the indices.
#include "look_up.cuh"

template <int V>
DEVICE void run(const Args& args) {
  if (thread_number() >= args.element_count) return;
  const auto at = element(args, thread_number());
  begin_kernel();
  Offset source = at[1];
  if (look_up(args, at[2], source)) store_result(args, args.output + at[0], load_pack<V>(args.input + source));
}

extern "C" __global__ void __launch_bounds__(THREADS) kernel(const Args args) {
  args.packed ? run<WIDTH>(args) : run<1>(args);
}
