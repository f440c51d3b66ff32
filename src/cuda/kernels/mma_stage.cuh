// The tiles and shared memory of mma_main_loop.cuh. Each step takes ROW_BYTES of K through a ring of
// STAGES in shared memory. A block has WARPS_DOWN warps over its rows, each with M_TILES times 16 of them, and the rest
// of its warps over its columns.
#pragma once

constexpr int THREADS = 32 * WARPS_DOWN * BLOCK_COLUMNS / WARP_COLUMNS, BLOCK_ROWS = WARPS_DOWN * M_TILES * 16;
constexpr int ROW_UNITS = ROW_BYTES / 16;
constexpr int B_AT = BLOCK_ROWS * ROW_PITCH, STAGE_BYTES = B_AT + BLOCK_COLUMNS * ROW_PITCH;
constexpr bool SWIZZLED = ROW_PITCH == ROW_BYTES;

// A swizzle, or else the rows' padding, spreads a column of units over all banks.
DEVICE int unit_place(int row, int unit) {
  const int offset = row * ROW_PITCH + unit * 16;
  return SWIZZLED ? offset ^ (offset >> 7 & (ROW_UNITS - 1)) << 4 : offset;
}

// Where a warp's operands start in the block's stages.
struct WarpTile {
  const char* memory;
  int first_row, first_column;
};
