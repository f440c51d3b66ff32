// Maxima over growing squares. A block keeps LANES packs of channels of a region in shared memory, and widens their
// maxima along rows and then columns for each level. The region is its tile and a halo, or the whole picture.
#include "larger.cuh"

using Cell = Pack<Element, WIDTH>;

extern "C" __global__ void __launch_bounds__(MOST_THREADS) kernel(const Args args) {
  extern __shared__ uint4 shared[];
  const int width = args.region_width, height = args.region_height, cells = width * height * LANES;
  Cell* const before = reinterpret_cast<Cell*>(shared);
  Cell* const between = before + cells;

  int index = blockIdx.x;
  const int channel = (split(index, args.channel_blocks) * LANES + threadIdx.x % LANES) * WIDTH;
  const int tile_left = split(index, args.column_tiles) * args.tile_width;
  const int tile_top = split(index, args.row_tiles) * args.tile_height;
  const int picture = index;
  const int left = min(max(tile_left - REACH, 0), int(args.width) - width);
  const int top = min(max(tile_top - REACH, 0), int(args.height) - height);

  int cell[CELLS], x[CELLS], y[CELLS];
  bool active[CELLS];
  Cell value[CELLS];
#pragma unroll
  for (int i = 0; i < CELLS; ++i) {
    cell[i] = threadIdx.x + i * blockDim.x;
    active[i] = cell[i] < cells && channel < args.channels;
    y[i] = uint32_t(cell[i]) / LANES;
    x[i] = split(y[i], args.region_width);
  }
  begin_kernel();
#pragma unroll
  for (int i = 0; i < CELLS; ++i) {
    if (active[i]) value[i] = load_pack<WIDTH>(input(args).at(picture, channel, top + y[i], left + x[i]));
  }

  for_each_level(args, [&](int, auto growth, auto, auto output) {
    constexpr int RADIUS = decltype(growth)::value;
#pragma unroll
    for (int i = 0; i < CELLS; ++i) {
      if (active[i]) before[cell[i]] = value[i];
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < CELLS; ++i) {
      if (active[i])
        between[cell[i]] = value[i] = largest_around<RADIUS>(value[i], before + cell[i], x[i], width, LANES);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < CELLS; ++i) {
      if (!active[i]) continue;
      value[i] = largest_around<RADIUS>(value[i], between + cell[i], y[i], height, width * LANES);
      if (uint32_t(left + x[i] - tile_left) < args.tile_width && uint32_t(top + y[i] - tile_top) < args.tile_height) {
        *reinterpret_cast<Cell*>(output.at(picture, channel, top + y[i], left + x[i])) = value[i];
      }
    }
  });
}
