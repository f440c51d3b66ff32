// Maxima over growing squares, for batches too small to fill the GPU with pool_chain.cuh. A block takes a run of one
// row. Each thread reads its column straight from memory, and the block then shares the columns' maxima.
#include "larger.cuh"

using Cell = Pack<Element, WIDTH>;

extern "C" __global__ void __launch_bounds__(MOST_THREADS, 1) kernel(const Args args) {
  extern __shared__ uint4 shared[];
  const int width = args.region_width, cells = width * LANES, x = threadIdx.x / LANES;
  int picture = blockIdx.x;
  const int channel = (split(picture, args.channel_blocks) * LANES + threadIdx.x % LANES) * WIDTH;
  const int tile_left = split(picture, args.column_tiles) * args.tile_width;
  const int y = split(picture, args.row_tiles);
  const int column = min(max(tile_left - REACH, 0), int(args.width) - width) + x;
  const bool active = x < width && channel < args.channels;
  Cell* const mine = reinterpret_cast<Cell*>(shared) + threadIdx.x;
  begin_kernel();

  if (active) {
    const auto at_row = [&](int row) {
      return load_pack<WIDTH>(input(args).at(picture, channel, min(max(row, 0), int(args.height) - 1), column));
    };
    Cell pairs[REACH + 1];
#pragma unroll
    for (int d = 0; d <= REACH; ++d) pairs[d] = d == 0 ? at_row(y) : larger(at_row(y - d), at_row(y + d));
#pragma unroll
    for (int d = 1; d <= REACH; ++d) pairs[d] = larger(pairs[d], pairs[d - 1]);
    for_each_level(args, [&](int level, auto, auto radius, auto) { mine[level * cells] = pairs[radius.value]; });
  }
  __syncthreads();
  if (!active || uint32_t(column - tile_left) >= args.tile_width) return;
  for_each_level(args, [&](int level, auto, auto radius, auto output) {
    const Cell* const cell = mine + level * cells;
    *reinterpret_cast<Cell*>(output.at(picture, channel, y, column)) =
        largest_around<decltype(radius)::value>(*cell, cell, x, width, LANES);
  });
}
