// A block's tile of a matrix product, without tensor cores. A thread sums THREAD_M by THREAD_N results in squares of
// four. Where that leaves threads over, they form slices that share each step's depth.
#pragma once

#include "walk.cuh"

constexpr int THREADS_N = TILE_N / THREAD_N, SLICE_THREADS = TILE_M / THREAD_M * THREADS_N;
constexpr int SLICES = THREADS / SLICE_THREADS, SLICE_DEPTH = TILE_K / SLICES;
constexpr int BANDS_M = THREAD_M / 4, BAND_ROWS = TILE_M / BANDS_M;
constexpr int BANDS_N = THREAD_N / 4, BAND_COLUMNS = TILE_N / BANDS_N;

// An operand's tile in shared memory. The skew spreads threads that write runs of four depths over all banks.
template <int OUTER>
struct Stage {
  static constexpr int SKEW = OUTER > 32 ? 8 : 4;
  alignas(16) Accumulator items[TILE_K * OUTER + TILE_K / 4 * SKEW];

  DEVICE Accumulator* at(uint32_t k, int i) { return items + k * OUTER + k / 4 * SKEW + i; }
};

union TileMemory {
  struct {
    Stage<TILE_M> a[2];
    Stage<TILE_N> b[2];
  } stages;
  alignas(16) Accumulator results[SLICES][BAND_ROWS][TILE_N + 4];
};

template <int COUNT, int OUTER>
DEVICE void read_fragment(Accumulator (&values)[COUNT], const Accumulator* first) {
#pragma unroll
  for (int band = 0; band < COUNT / 4; ++band) {
    const auto pack = load_pack<4>(first + band * (OUTER * 4 / COUNT));
#pragma unroll
    for (int i = 0; i < 4; ++i) values[band * 4 + i] = pack[i];
  }
}

// `a` and `b` have fetch(k), which loads a step's tile into registers, and put(stage). Each result goes to
// `finish(row, column, sums)`, V columns at once; neighbouring threads take neighbouring rows if DOWN_COLUMNS.
template <int V, bool DOWN_COLUMNS, class A, class B, class Finish>
DEVICE void multiply_tile(int depth, A& a, B& b, Finish finish) {
  __shared__ TileMemory memory;
  const int slice = threadIdx.x / SLICE_THREADS;
  const int row = threadIdx.x % SLICE_THREADS / THREADS_N * 4, column = threadIdx.x % THREADS_N * 4;
  Accumulator sums[THREAD_M][THREAD_N] = {};

  a.fetch(0);
  b.fetch(0);
#pragma unroll 1
  for (int k = 0, side = 0; k < depth; k += TILE_K, side ^= 1) {
    a.put(memory.stages.a[side]);
    b.put(memory.stages.b[side]);
    __syncthreads();
    if (k + TILE_K < depth) {
      a.fetch(k + TILE_K);
      b.fetch(k + TILE_K);
    }
    const Accumulator* const rows = memory.stages.a[side].at(slice * SLICE_DEPTH, row);
    const Accumulator* const columns = memory.stages.b[side].at(slice * SLICE_DEPTH, column);
#pragma unroll
    for (int d = 0; d < SLICE_DEPTH; ++d) {
      Accumulator x[THREAD_M], y[THREAD_N];
      read_fragment<THREAD_M, TILE_M>(x, rows + d * TILE_M + d / 4 * Stage<TILE_M>::SKEW);
      read_fragment<THREAD_N, TILE_N>(y, columns + d * TILE_N + d / 4 * Stage<TILE_N>::SKEW);
#pragma unroll
      for (int i = 0; i < THREAD_M; ++i) {
#pragma unroll
        for (int j = 0; j < THREAD_N; ++j) sums[i][j] += x[i] * y[j];
      }
    }
  }

#pragma unroll
  for (int band = 0; band < BANDS_M; ++band) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#pragma unroll
      for (int j = 0; j < BANDS_N; ++j) {
        const Accumulator* const four = sums[band * 4 + i] + j * 4;
        const Accumulator values[] = {four[0], four[1], four[2], four[3]};
        store_pack(&memory.results[slice][row + i][column + j * BAND_COLUMNS], values);
      }
    }
    __syncthreads();
    constexpr int PACKS = TILE_N / V;
#pragma unroll 2
    for (uint32_t item = threadIdx.x; item < BAND_ROWS * PACKS; item += THREADS) {
      const int r = DOWN_COLUMNS ? item % BAND_ROWS : item / PACKS;
      const int c = (DOWN_COLUMNS ? item / BAND_ROWS : item % PACKS) * V;
      Accumulator totals[V];
#pragma unroll
      for (int s = 0; s < SLICES; ++s) {
        const auto pack = load_pack<V>(&memory.results[s][r][c]);
#pragma unroll
        for (int v = 0; v < V; ++v) totals[v] = s == 0 ? pack[v] : totals[v] + pack[v];
      }
      finish(band * BAND_ROWS + r, c, totals);
    }
  }
}
