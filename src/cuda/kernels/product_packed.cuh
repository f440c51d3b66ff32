// A warp's share of a step of mma_main_loop.cuh without tensor cores: an instruction multiplies the two halves or four
// bytes of a word. A lane computes the sums that mma.sync would give it, so the epilogues are the same.
#pragma once

// Calls `add(sum, word of A, word of B)` for the whole step, and loads WORDS of a row at once.
template <int WORDS, class Sum, class Add>
DEVICE void for_each_word(const WarpTile& tile, uint32_t stage, Sum (&sums)[M_TILES][ACCUMULATORS], Add add) {
  const int lane = threadIdx.x % 32, column = tile.first_column + lane % 4 * 2;
  const int a_place = unit_place(tile.first_row + lane / 4, 0);
  const int b_places[] = {unit_place(column, 0), unit_place(column + 1, 0)};
  const auto load = [&](int offset) {
    return load_pack<WORDS>(reinterpret_cast<const uint32_t*>(tile.memory + stage + offset));
  };
#pragma unroll 2
  for (int k = 0; k < ROW_BYTES; k += 4 * WORDS) {
    Pack<uint32_t, WORDS> a[2 * M_TILES];
#pragma unroll
    for (int row = 0; row < 2 * M_TILES; ++row) a[row] = load((a_place ^ k) + row * 8 * ROW_BYTES);
#pragma unroll
    for (int j = 0; j < WARP_COLUMNS / 4; ++j) {
      const auto b = load(B_AT + (b_places[j % 2] ^ k) + j / 2 * 8 * ROW_BYTES);
#pragma unroll
      for (int word = 0; word < WORDS; ++word) {
#pragma unroll
        for (int row = 0; row < 2 * M_TILES; ++row)
          add(sums[row / 2][j / 2 * 4 + row % 2 * 2 + j % 2], a[row][word], b[word]);
      }
    }
  }
}

#ifdef FP16_SUMS
// A pair of halves sums the even and the odd channels.
DEVICE void multiply_in_halves(const WarpTile& tile, uint32_t stage, Sums& sums) {
  Pack<Half, 2> runs[M_TILES][ACCUMULATORS] = {};
  for_each_word<4>(tile, stage, runs, [](Pack<Half, 2>& run, uint32_t a, uint32_t b) {
    asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(run.words[0]) : "r"(a), "r"(b));
  });
#pragma unroll
  for (int m_tile = 0; m_tile < M_TILES; ++m_tile) {
#pragma unroll
    for (int i = 0; i < ACCUMULATORS; ++i) sums[m_tile][i] += runs[m_tile][i][0] + runs[m_tile][i][1];
  }
}

DEVICE void multiply(const WarpTile& tile, uint32_t stage, Sums& sums) {
  for_each_word<1>(tile, stage, sums, [](float& sum, uint32_t a, uint32_t b) {
    const Pack<Half, 2> x{{a}}, y{{b}};
    sum = fmaf(x[1], y[1], fmaf(x[0], y[0], sum));
  });
}
#else
DEVICE void multiply(const WarpTile& tile, uint32_t stage, Sums& sums) {
  for_each_word<4>(tile, stage, sums, [](int& sum, uint32_t a, uint32_t b) {
    asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
  });
}
#endif
