// One convolution of conv_chain.cuh. Included in its namespace.
//
// Its region is counted row by row, PITCH to a row, so the pixels of one tap are neighbouring rows of a plane. A work
// item is M_TILES times a worker's pixels, by PIECES times WARP_COLUMNS filters. product(step) tells where a product's
// pixels are. In a layer in groups, each piece reads only its own channels.
#include "chain_slot.cuh"
#include "tile_epilogue.cuh"

constexpr int ITEM_ROWS = M_TILES * WORKER_ROWS, PIECE_BYTES = STEPS * WARP_COLUMNS * 32;
constexpr int ITEMS_ACROSS = PADDED_COLUMNS / WARP_COLUMNS / PIECES;
constexpr int ITEMS = (POSITIONS + ITEM_ROWS - 1) / ITEM_ROWS * ITEMS_ACROSS;

using Sums = Accumulator[M_TILES][PIECES][ACCUMULATORS];

DEVICE void load_constants(const Args& args, char* memory) {
  copy_bytes_together(memory + WEIGHTS_AT, args.weights, PADDED_COLUMNS * STEPS * 32);
  copy_bytes_together(memory + TABLE_AT, args.table, TABLE_ROWS * PADDED_COLUMNS * sizeof(float));
}

DEVICE uint32_t piece_offset(uint32_t piece) {
  const uint32_t byte = FIRST_BYTE + piece * WARP_COLUMNS * sizeof(Operand), row_bytes = product(0).row_bytes;
  return IN_GROUPS ? byte / row_bytes * INPUT_PLANE_BYTES + byte % row_bytes : 0;
}

#ifdef WARPGROUPS
DEVICE void start_products(const Team& team, uint32_t first_position, uint32_t first_piece, Sums& sums) {
  const MatrixDescriptor<32> b(shared_address(team.memory) + WEIGHTS_AT + first_piece * PIECE_BYTES);
  wgmma_fence();
#pragma unroll
  for (int step = 0; step < STEPS; ++step) {
#pragma unroll
    for (int i = 0; i < M_TILES * PIECES; ++i) {
      const int m_tile = i / PIECES, piece = i % PIECES;
      const Product a = product(step);
      const uint32_t start =
          shared_address(team.tensors) + first_position * a.row_bytes + piece_offset(first_piece + piece);
      wgmma(sums[m_tile][piece], a.descriptor(start, m_tile * WORKER_ROWS),
            b.at(piece * PIECE_BYTES + step * WARP_COLUMNS * 32), step);
    }
  }
  wgmma_commit();
}

DEVICE void wait_for_products(Sums& sums) {
  wgmma_wait<0>();
#pragma unroll
  for (int i = 0; i < M_TILES * PIECES * ACCUMULATORS; ++i)
    pin(sums[i / ACCUMULATORS / PIECES][i / ACCUMULATORS % PIECES][i % ACCUMULATORS]);
}
#else
DEVICE void start_products(const Team& team, uint32_t first_position, uint32_t first_piece, Sums& sums) {
  const int lane = threadIdx.x % 32, filter = (lane / 16 * 8 + lane % 8) % WARP_COLUMNS;
  const uint32_t weights = shared_address(team.memory) + WEIGHTS_AT + first_piece * PIECE_BYTES;
  const uint32_t my_filter = weights + filter * 32 + ((lane / 8 ^ filter / 4) & 1) * 16;
#pragma unroll
  for (int i = 0; i < M_TILES * PIECES * ACCUMULATORS; ++i)
    sums[i / ACCUMULATORS / PIECES][i / ACCUMULATORS % PIECES][i % ACCUMULATORS] = 0;
#pragma unroll
  for (int i = 0; i < STEPS * PIECES; ++i) {
    const int step = i / PIECES, piece = i % PIECES;
    const Product pixels = product(step);
    const uint32_t mine = shared_address(team.tensors) + first_position * pixels.row_bytes +
                          pixels.lane_offset(piece_offset(first_piece + piece));
    uint32_t a[M_TILES][4];
#pragma unroll
    for (int m_tile = 0; m_tile < M_TILES; ++m_tile)
      load_matrices(a[m_tile], mine + m_tile * WORKER_ROWS * pixels.row_bytes);
#pragma unroll
    for (int column = 0; column < WARP_COLUMNS; column += 16) {
      uint32_t b[4];
      load_matrices(b, my_filter + piece * PIECE_BYTES + (step * WARP_COLUMNS + column) * 32);
#pragma unroll
      for (int m_tile = 0; m_tile < M_TILES; ++m_tile) {
        mma(&sums[m_tile][piece][column / 2], a[m_tile], b[0], b[1]);
        if constexpr (WARP_COLUMNS > 8) mma(&sums[m_tile][piece][column / 2 + 4], a[m_tile], b[2], b[3]);
      }
    }
  }
}

DEVICE void wait_for_products(Sums&) {}
#endif

// A pixel of the halo belongs to another tile, which stores it. One outside the region goes to a spare slot.
DEVICE void place(const Args& args, const Team& team, const Tile& tile, uint32_t position, int half,
                  TileEpilogue& epilogue) {
  const uint32_t row = position / PITCH, column = position % PITCH;
  const int down = TOP + int(row), right = LEFT + int(column), y = tile.y * SCALE + down, x = tile.x * SCALE + right;
  const bool inside = uint32_t(y) < uint32_t(args.out_height) && uint32_t(x) < uint32_t(args.out_width);
  const bool owned = uint32_t(down) < TILE_HEIGHT * SCALE && uint32_t(right) < TILE_WIDTH * SCALE;
  uint32_t at = min(position, POSITIONS);
  if constexpr (PHASES_Y * PHASES_X > 1) at = row < ROWS && column < COLUMNS ? slot(row, column) : SPARE_SLOT;
  epilogue.place(args, half, {tile.n, y, x, inside});
  epilogue.place_on_chip(half, team.tensors, at, owned);
}

DEVICE void run(const Args& args, const Team& team, const Tile& tile) {
  const float* table = reinterpret_cast<const float*>(team.memory + TABLE_AT);
  char* staging = team.memory + STAGING_AT + threadIdx.x / 32 * WARP_STAGING_BYTES;
  TileEpilogue epilogues[M_TILES];
#pragma unroll 1
  for (uint32_t item = team.worker; item < ITEMS; item += WORKERS) {
    const uint32_t first_position = item / ITEMS_ACROSS * ITEM_ROWS, first_piece = item % ITEMS_ACROSS * PIECES;
    Sums sums;
    start_products(team, first_position, first_piece, sums);
#pragma unroll
    for (int i = 0; i < 2 * M_TILES; ++i) {
      const uint32_t row = threadIdx.x % WORKER_THREADS / 32 * 16 + i % 2 * 8 + threadIdx.x % 32 / 4;
      place(args, team, tile, first_position + i / 2 * WORKER_ROWS + row, i % 2, epilogues[i / 2]);
      if (i % 2 == 1) epilogues[i / 2].prefetch(args, first_piece * WARP_COLUMNS);
    }
    wait_for_products(sums);
#pragma unroll
    for (int i = 0; i < M_TILES * PIECES; ++i) {
      const int first_filter = (first_piece + i % PIECES) * WARP_COLUMNS;
      if (i % PIECES > 0) epilogues[i / PIECES].prefetch(args, first_filter);
      epilogues[i / PIECES].store_results(args, sums[i / PIECES][i % PIECES], table + first_filter, first_filter,
                                          staging);
    }
  }
#pragma unroll
  for (const TileEpilogue& epilogue : epilogues) epilogue.report(args);
}
