// Each element takes the update that claimed it, or else the data. The walk's tracks are the output, the data and the
// claims.

extern "C" __global__ void __launch_bounds__(THREADS) kernel(const Args args) {
  begin_kernel();
  if (thread_number() >= args.element_count) return;
  const auto at = element(args, thread_number());
  if (const int claim = args.claims[at[2]]; claim > 0) {
    store_result(args, args.output + at[0], load_pack<1>(args.updates + update(args, claim - 1)[1]));
  } else {
    store_result(args, args.output + at[0], load_pack<1>(args.input + at[1]));
  }
}
