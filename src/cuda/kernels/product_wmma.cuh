// A warp's share of a step of mma_main_loop.cuh, with wmma.
#pragma once

#include "wmma.cuh"

DEVICE void multiply(const WarpTile& tile, uint32_t stage, Sums& sums) {
  constexpr int PITCH = ROW_PITCH / sizeof(Operand);
  stage += uint32_t(__cvta_generic_to_shared(tile.memory));
#pragma unroll
  for (int k = 0; k < ROW_BYTES; k += 16 * sizeof(Operand)) {
    Fragment<Operand> a[M_TILES], b;
#pragma unroll
    for (int m_tile = 0; m_tile < M_TILES; ++m_tile)
      load_fragment<true>(a[m_tile], stage + (tile.first_row + m_tile * 16) * ROW_PITCH + k, PITCH);
#pragma unroll
    for (int column = 0; column < WARP_COLUMNS; column += 16) {
      load_fragment<false>(b, stage + B_AT + (tile.first_column + column) * ROW_PITCH + k, PITCH);
#pragma unroll
      for (int m_tile = 0; m_tile < M_TILES; ++m_tile) wmma(&sums[m_tile][column / 2], a[m_tile], b);
    }
  }
}

// Takes the stages' memory.
DEVICE void arrange_for_epilogue(char* memory, Sums& sums) {
  static_assert(THREADS / 32 * sizeof(WmmaScratch<Accumulator>) <= TABLE_AT);
  auto& scratch = reinterpret_cast<WmmaScratch<Accumulator>*>(memory)[threadIdx.x / 32];
  __syncthreads();
#pragma unroll
  for (int m_tile = 0; m_tile < M_TILES; ++m_tile) {
#pragma unroll
    for (int i = 0; i < ACCUMULATORS; i += 8) arrange_as_mma(&sums[m_tile][i], scratch);
  }
}
