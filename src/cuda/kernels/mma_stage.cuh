// The tiles and shared memory of mma_main_loop.cuh. Each step takes ROW_BYTES of K through a ring of
// STAGES in shared memory. A block has WARPS_DOWN warps over its rows, each with M_TILES times 16 of them, and the rest
// of its warps over its columns.
#pragma once

constexpr int THREADS = 32 * WARPS_DOWN * BLOCK_COLUMNS / WARP_COLUMNS, BLOCK_ROWS = WARPS_DOWN * M_TILES * 16;
constexpr int ROW_UNITS = ROW_BYTES / 16;
constexpr int B_AT = BLOCK_ROWS * ROW_BYTES, STAGE_BYTES = B_AT + BLOCK_COLUMNS * ROW_BYTES;

// Spreads a column of units over all banks.
DEVICE int swizzled(int row, int unit) {
  const int offset = row * ROW_BYTES + unit * 16;
  return offset ^ (offset >> 7 & (ROW_UNITS - 1)) << 4;
}
