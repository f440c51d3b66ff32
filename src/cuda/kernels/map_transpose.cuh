// Elementwise work on square tiles. The destination lies along rows; operands that lie along columns are turned in
// shared memory, so that loads and stores are both coalesced.

constexpr int WARPS = THREADS / SIDE, TURNS = SIDE / WARPS;

template <class T>
DEVICE void transpose(T (&values)[TURNS], int warp, int lane) {
  __shared__ T tile[SIDE][SIDE + 1];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < TURNS; ++i) tile[lane][warp + i * WARPS] = values[i];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < TURNS; ++i) values[i] = tile[warp + i * WARPS][lane];
}

extern "C" __global__ void __launch_bounds__(THREADS) kernel(const Args args) {
  const int warp = threadIdx.x / SIDE, lane = threadIdx.x % SIDE;
  int index = blockIdx.x;
  const int left = split(index, args.column_tiles) * SIDE;
  const int top = split(index, args.row_tiles) * SIDE;
  const auto at = plane(args, index);
  begin_kernel();

  Operands<TURNS> operands;
  for_each_operand(args, operands, [&](int track, const auto* first, auto& values, Offset down, Offset right) {
    const bool turned = down == 1 && right != 0;
#pragma unroll
    for (int i = 0; i < TURNS; ++i) {
      const int row = top + (turned ? lane : warp + i * WARPS), column = left + (turned ? warp + i * WARPS : lane);
      values[i] = 0;
      if (row < args.rows && column < args.columns) values[i] = widen(first[at[track] + row * down + column * right]);
    }
    if (turned) transpose(values, warp, lane);
  });
#pragma unroll
  for (int i = 0; i < TURNS; ++i) {
    const int row = top + warp + i * WARPS, column = left + lane;
    if (row >= args.rows || column >= args.columns) continue;
    const Result result[] = {compute(args, operands, i)};
    store_result(args, args.output + (at[0] + row * args.output_row + column * args.output_column), result);
  }
}
