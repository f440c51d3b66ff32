// Running sums or products, with a thread for each row. The walk's tracks are the output and the input.
#include "scalar.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) kernel(const Args args) {
  begin_kernel();
  if (thread_number() >= args.row_count) return;
  const auto at = row(args, thread_number());
  Wide<Input> total[] = {MULTIPLIES};
  // Loading a batch first keeps several loads in flight: they cannot move past the stores.
  constexpr int BATCH = 16;
  for (int first = 0; first < args.length; first += BATCH) {
    Wide<Input> values[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; ++i) {
      values[i] = widen(args.input[at[1] + min(first + i, int(args.length) - 1) * args.input_step]);
    }
#pragma unroll
    for (int i = 0; i < BATCH; ++i) {
      total[0] = MULTIPLIES ? scalar::mul(total[0], values[i]) : scalar::add(total[0], values[i]);
      if (first + i < args.length) store_result(args, args.output + (at[0] + (first + i) * args.output_step), total);
    }
  }
}
