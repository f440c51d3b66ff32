// Several convolutions as one kernel, tile by tile, on the tensor cores of sm_75 and later. Their inner tensors stay in
// shared memory, each with the halo that later layers need. tactics/chain_layout.h explains the constants.
//
// Blocks are persistent, and hold all the weights. Each team of warps has its own tile, so one's waits are filled by
// another's work. The generated code has load_constants(), load_inputs() and run_layers(), which also loads the next
// tile's inputs.

#ifdef WARPGROUPS
#define GRID_CONSTANT __grid_constant__
#else
#define GRID_CONSTANT
#endif

DEVICE Tile nth_tile(const Args& args, int nth) {
  const int index = args.backward ? args.tiles - 1 - nth : nth, row = index / args.tiles_x, n = row / args.tiles_y;
  return {n, (row - n * args.tiles_y) * TILE_HEIGHT, (index - row * args.tiles_x) * TILE_WIDTH};
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) kernel(const GRID_CONSTANT Args args) {
  extern __shared__ __align__(1024) char memory[];
  const Team team(memory);
  const int first = blockIdx.x + team.index * gridDim.x, stride = TEAMS * gridDim.x;
#ifdef WARPGROUPS
  if (BOXED_INPUTS > 0 && team.is_leader()) team.arrival().init(BOXED_INPUTS);
  team.publish_writes();
#endif
  load_constants(args, memory);
  Tile tile = nth_tile(args, min(first, args.tiles - 1));
  begin_kernel();
  if (first < args.tiles) load_inputs(args, team, tile);
  wait_for_units();
  team.publish_writes();
  __syncthreads();

#pragma unroll 1
  for (int nth = first, round = 0; nth < args.tiles; nth += stride, ++round) {
    const bool goes_on = REPEATS && nth + stride < args.tiles;
    const Tile next = nth_tile(args, goes_on ? nth + stride : nth);
#ifdef WARPGROUPS
    if (BOXED_INPUTS > 0) team.arrival().wait(round % 2);
#endif
    run_layers(args, team, tile, next, goes_on);
    if (!goes_on) return;
    tile = next;
    if constexpr (BOXED_INPUTS < INPUTS) {
      wait_for_units();
      team.sync();
    }
  }
}
