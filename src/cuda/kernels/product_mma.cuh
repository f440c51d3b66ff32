// A warp's share of a step of mma_main_loop.cuh, with mma.sync.
#pragma once

#include "mma.cuh"

// The rows that a lane names to ldmatrix.
DEVICE int a_place_of(const WarpTile& tile) {
  const int lane = threadIdx.x % 32;
  return unit_place(tile.first_row + lane % 16, lane / 16);
}
DEVICE int b_place_of(const WarpTile& tile) {
  const int lane = threadIdx.x % 32;
  return unit_place(tile.first_column + lane / 16 * 8 + lane % 8, lane / 8 % 2);
}

DEVICE void multiply(const WarpTile& tile, uint32_t stage, Sums& sums) {
  const int a_place = a_place_of(tile), b_place = b_place_of(tile);
  stage += uint32_t(__cvta_generic_to_shared(tile.memory));
#pragma unroll
  for (int k = 0; k < ROW_BYTES; k += 32) {
    uint32_t a[M_TILES][4];
#pragma unroll
    for (int m_tile = 0; m_tile < M_TILES; ++m_tile)
      load_matrices(a[m_tile], stage + (a_place ^ k) + m_tile * 16 * ROW_BYTES);
#pragma unroll
    for (int column = 0; column < WARP_COLUMNS; column += 16) {
      uint32_t b[4];
      load_matrices(b, stage + B_AT + (b_place ^ k) + column * ROW_BYTES);
#pragma unroll
      for (int m_tile = 0; m_tile < M_TILES; ++m_tile) {
        mma(&sums[m_tile][column / 2], a[m_tile], b[0], b[1]);
        mma(&sums[m_tile][column / 2 + 4], a[m_tile], b[2], b[3]);
      }
    }
  }
}

#ifdef FP16_SUMS
// As mma(), on two pairs of halves.
DEVICE void mma_in_halves(uint32_t* sums, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3, %4, %5}, {%6, %7}, {%0, %1};"
      : "+r"(sums[0]), "+r"(sums[1])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
#pragma unroll
  for (int k = 0; k < 2; ++k) {
    asm("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3}, {%4}, {%0, %1};"
        : "+r"(sums[0]), "+r"(sums[1])
        : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(k ? b1 : b0));
  }
#endif
}

// The depth is the inner loop, so that only 16 columns' sums are held as halves at a time.
DEVICE void multiply_in_halves(const WarpTile& tile, uint32_t stage, Sums& sums) {
  constexpr int DEPTH = ROW_BYTES / 32;
  const int a_place = a_place_of(tile), b_place = b_place_of(tile);
  stage += uint32_t(__cvta_generic_to_shared(tile.memory));
  uint32_t a[DEPTH][M_TILES][4];
#pragma unroll
  for (int column = 0; column < WARP_COLUMNS; column += 16) {
    Pack<Half, 8> runs[M_TILES] = {};
#pragma unroll
    for (int k = 0; k < DEPTH; ++k) {
      uint32_t b[4];
      load_matrices(b, stage + B_AT + (b_place ^ k * 32) + column * ROW_BYTES);
#pragma unroll
      for (int m_tile = 0; m_tile < M_TILES; ++m_tile) {
        if (column == 0) load_matrices(a[k][m_tile], stage + (a_place ^ k * 32) + m_tile * 16 * ROW_BYTES);
        mma_in_halves(runs[m_tile].words, a[k][m_tile], b[0], b[1]);
        mma_in_halves(runs[m_tile].words + 2, a[k][m_tile], b[2], b[3]);
      }
    }
#pragma unroll
    for (int m_tile = 0; m_tile < M_TILES; ++m_tile) {
#pragma unroll
      for (int i = 0; i < 8; ++i) sums[m_tile][column / 2 + i] += runs[m_tile][i];
    }
  }
}
#endif
