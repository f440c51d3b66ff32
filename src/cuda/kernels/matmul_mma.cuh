// Batched matrix products in FP16 on tensor cores, summed in FP32. Four warps take a quarter of the tile each.
#include "matmul_operands.cuh"
#ifdef WMMA
#include "wmma.cuh"
#else
#include "mma.cuh"
#endif

constexpr int WARP_M = TILE_M / 2, WARP_N = TILE_N / 2;

// An operand's tile keeps the layout that it has in memory: in lines along its depth, or along its outer axis.
template <class T, int OUTER, bool ALONG_DEPTH>
struct Loader {
  static constexpr int LINES = ALONG_DEPTH ? OUTER : TILE_K, LENGTH = ALONG_DEPTH ? TILE_K : OUTER;
  static constexpr int PITCH = LENGTH + 8, ACROSS = LENGTH / 8, COUNT = LINES * ACROSS / THREADS;

  const Matrix<T>& matrix;
  bool packed;
  Half* stage;
  Pack<T, 8> packs[COUNT];

  DEVICE static int line(int i) { return threadIdx.x / ACROSS + i * (THREADS / ACROSS); }
  DEVICE static int start() { return threadIdx.x % ACROSS * 8; }

  DEVICE void fetch(int k) {
    constexpr int OUTER_STEP = ALONG_DEPTH ? 0 : 1, DEPTH_STEP = 1 - OUTER_STEP;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      const int outer = ALONG_DEPTH ? line(i) : start(), depth = k + (ALONG_DEPTH ? start() : line(i));
      if (packed) {
        packs[i] = {};
        if (matrix.holds(outer, depth)) packs[i] = load_pack<8>(matrix.at(outer, depth));
      } else {
        float values[8];
#pragma unroll
        for (int v = 0; v < 8; ++v) {
          const int o = outer + v * OUTER_STEP, d = depth + v * DEPTH_STEP;
          values[v] = matrix.holds(o, d) ? widen(*matrix.at(o, d)) : 0.f;
        }
        packs[i].set(values);
      }
    }
  }

  DEVICE void put(const Args& args) const {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) store_result(args, stage + line(i) * PITCH + start(), packs[i]);
  }

#ifdef WMMA
  template <bool IS_LEFT>
  DEVICE void read(Fragment<Half>& fragment, int outer, int depth) const {
    const Half* const first = stage + (ALONG_DEPTH ? outer * PITCH + depth : depth * PITCH + outer);
    load_fragment<IS_LEFT, ALONG_DEPTH>(fragment, __cvta_generic_to_shared(first), PITCH);
  }
#else
  // 16 by 16 elements as four squares: the outer axis runs first.
  DEVICE void read(uint32_t (&squares)[4], int outer, int depth) const {
    const int lane = threadIdx.x % 32;
    outer += lane / 8 % 2 * 8;
    depth += lane / 16 * 8;
    const int offset = ALONG_DEPTH ? (outer + lane % 8) * PITCH + depth : (depth + lane % 8) * PITCH + outer;
    const uint32_t row = __cvta_generic_to_shared(stage + offset);
    ALONG_DEPTH ? load_matrices(squares, row) : load_transposed_matrices(squares, row);
  }
#endif
};

using LoaderA = Loader<TypeA, TILE_M, A_ALONG_DEPTH>;
using LoaderB = Loader<TypeB, TILE_N, B_ALONG_DEPTH>;

// Adds 16 elements of the depth.
DEVICE void multiply(const LoaderA& a, const LoaderB& b, int top, int left, int depth,
                     float (&sums)[WARP_M / 16][WARP_N / 2]) {
#ifdef WMMA
  Fragment<Half> x[WARP_M / 16], y;
#pragma unroll
  for (int i = 0; i < WARP_M / 16; ++i) a.read<true>(x[i], top + i * 16, depth);
#pragma unroll
  for (int j = 0; j < WARP_N / 16; ++j) {
    b.read<false>(y, left + j * 16, depth);
#pragma unroll
    for (int i = 0; i < WARP_M / 16; ++i) wmma<A_ALONG_DEPTH != 0, B_ALONG_DEPTH != 0>(&sums[i][8 * j], x[i], y);
  }
#else
  uint32_t x[WARP_M / 16][4], y[4];
#pragma unroll
  for (int i = 0; i < WARP_M / 16; ++i) a.read(x[i], top + i * 16, depth);
#pragma unroll
  for (int j = 0; j < WARP_N / 16; ++j) {
    b.read(y, left + j * 16, depth);
#pragma unroll
    for (int i = 0; i < WARP_M / 16; ++i) {
      mma(&sums[i][8 * j], x[i], y[0], y[2]);
      mma(&sums[i][8 * j + 4], x[i], y[1], y[3]);
    }
  }
#endif
}

extern "C" __global__ void __launch_bounds__(THREADS) kernel(const Args args) {
  __shared__ __align__(32) Pack<Half, 8> stage_a[LoaderA::LINES * LoaderA::PITCH / 8];
  __shared__ __align__(32) Pack<Half, 8> stage_b[LoaderB::LINES * LoaderB::PITCH / 8];
  const ProductTile tile(args);
  LoaderA a{tile.a, args.a_packed != 0, reinterpret_cast<Half*>(stage_a)};
  LoaderB b{tile.b, args.b_packed != 0, reinterpret_cast<Half*>(stage_b)};
  const int top = threadIdx.x / 64 * WARP_M, left = threadIdx.x / 32 % 2 * WARP_N;
  float sums[WARP_M / 16][WARP_N / 2] = {};
  begin_kernel();

  a.fetch(0);
  b.fetch(0);
#pragma unroll 1
  for (int k = 0; k < args.depth; k += TILE_K) {
    __syncthreads();
    a.put(args);
    b.put(args);
    __syncthreads();
    if (k + TILE_K < args.depth) {
      a.fetch(k + TILE_K);
      b.fetch(k + TILE_K);
    }
#pragma unroll
    for (int depth = 0; depth < TILE_K; depth += 16) multiply(a, b, top, left, depth, sums);
  }
#ifdef WMMA
  __shared__ WmmaScratch<float> scratch[THREADS / 32];
#pragma unroll
  for (int i = 0; i < WARP_M / 16; ++i) {
#pragma unroll
    for (int j = 0; j < WARP_N / 16; ++j) arrange_as_mma(&sums[i][8 * j], scratch[threadIdx.x / 32]);
  }
#endif

#pragma unroll
  for (int i = 0; i < WARP_M / 8; ++i) {
#pragma unroll
    for (int j = 0; j < WARP_N / 8; ++j) {
      const int row = top + i * 8 + threadIdx.x % 32 / 4, column = left + j * 8 + threadIdx.x % 4 * 2;
      const float first = sums[i / 2][4 * j + i % 2 * 2], second = sums[i / 2][4 * j + i % 2 * 2 + 1];
      if (args.output_packed) {
        tile.store<2, float>(args, row, column, {first, second});
      } else {
        tile.store<1, float>(args, row, column, {first});
        tile.store<1, float>(args, row, column + 1, {second});
      }
    }
  }
}
