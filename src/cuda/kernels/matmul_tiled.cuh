// Batched matrix products on any strides, without tensor cores.
#include "fma_tile.cuh"
#include "matmul_operands.cuh"

// Neighbouring threads load along the axis that lies together in memory.
template <class T, int OUTER, bool ALONG_DEPTH>
struct Loader {
  static constexpr int COUNT = OUTER * TILE_K / THREADS;

  const Matrix<T>& matrix;
  T values[COUNT];

  DEVICE static int outer(uint32_t item) { return ALONG_DEPTH ? item / TILE_K : item % OUTER; }
  DEVICE static int depth(uint32_t item) { return ALONG_DEPTH ? item % TILE_K : item / OUTER; }

  DEVICE void fetch(int k) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      const uint32_t item = threadIdx.x + i * THREADS;
      values[i] = T();
      if (matrix.holds(outer(item), k + depth(item))) values[i] = *matrix.at(outer(item), k + depth(item));
    }
  }

  DEVICE void put(Stage<OUTER>& stage) const {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      const uint32_t item = threadIdx.x + i * THREADS;
      *stage.at(depth(item), outer(item)) = widen(values[i]);
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS) kernel(const Args args) {
  const ProductTile tile(args);
  Loader<TypeA, TILE_M, A_ALONG_DEPTH> a{tile.a};
  Loader<TypeB, TILE_N, B_ALONG_DEPTH> b{tile.b};
  begin_kernel();
  multiply_tile<1, false>(
      args.depth, a, b, [&](int row, int column, const Accumulator(&sums)[1]) { tile.store(args, row, column, sums); });
}
