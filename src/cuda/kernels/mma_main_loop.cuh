// The main loop of a matrix product on every GPU but Hopper, as a whole kernel. Warps multiply with mma.sync, or where
// that is missing with WMMA, or without tensor cores on PACKED words.
//
// The including file says how operands are fetched. It has Epilogue; row_position(args, row), where a row's results
// belong; and Loader, whose copies of a step are in flight from begin(step) to end(step), or from commit() to wait().

using Sums = Accumulator[M_TILES][ACCUMULATORS];

// Each has multiply(), which adds a step's products to the sums. With FP16_SUMS it also has multiply_in_halves(),
// which first sums them in FP16.
#if defined(WMMA)
#include "product_wmma.cuh"
#elif defined(PACKED)
#include "product_packed.cuh"
#else
#include "product_mma.cuh"
#endif

DEVICE void fill_stages(Loader& loader) {
#pragma unroll
  for (int step = 0; step < STAGES - 1; ++step) {
    if (step < STEPS) loader.begin(step);
    if (step < STEPS) loader.end(step);
    loader.commit();
  }
}

template <void MULTIPLY(const WarpTile&, uint32_t, Sums&)>
DEVICE void run_steps(Loader& loader, const WarpTile& tile, Sums& sums) {
#pragma unroll 1
  for (int step = 0; step < STEPS; ++step) {
    const int ahead = step + STAGES - 1;
    loader.wait();
    if (ahead < STEPS) loader.begin(ahead);
    loader.commit();
    MULTIPLY(tile, uint32_t(step) % STAGES * STAGE_BYTES, sums);
    if (ahead < STEPS) loader.end(ahead);
  }
}

#ifdef FP16_SUMS
// A run that overflows leaves an infinity or a NaN in its sum, before any activation can hide it. The block then
// starts again with FP32 sums, so its result is right, and a NaN in its input passes through as ever.
DEVICE void sum_products(Loader& loader, const WarpTile& tile, Sums& sums) {
  run_steps<multiply_in_halves>(loader, tile, sums);
  float total = 0;
#pragma unroll
  for (int i = 0; i < M_TILES * ACCUMULATORS; ++i) total += sums[i / ACCUMULATORS][i % ACCUMULATORS];
  constexpr float LARGEST = 3.4e38f;
  if (!__syncthreads_or(!(fabsf(total) <= LARGEST))) return;
#pragma unroll
  for (int i = 0; i < M_TILES * ACCUMULATORS; ++i) sums[i / ACCUMULATORS][i % ACCUMULATORS] = 0;
  fill_stages(loader);
  run_steps<multiply>(loader, tile, sums);
}
#else
DEVICE void sum_products(Loader& loader, const WarpTile& tile, Sums& sums) { run_steps<multiply>(loader, tile, sums); }
#endif

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) kernel(const Args args) {
  extern __shared__ __align__(128) char memory[];
  constexpr int COLUMN_TILES = PADDED_COLUMNS / BLOCK_COLUMNS;
  const int tile = args.backward ? gridDim.x - 1 - blockIdx.x : blockIdx.x, warp = threadIdx.x / 32;
  const int block_row = tile / COLUMN_TILES * BLOCK_ROWS, block_column = first_column_of(tile % COLUMN_TILES);
  const int first_row = warp % WARPS_DOWN * M_TILES * 16,
            first_column = threadIdx.x % THREADS / 32 / WARPS_DOWN * WARP_COLUMNS;
  Loader loader(args, memory, block_row, tile % COLUMN_TILES);
  begin_kernel();
  fill_stages(loader);
  float* table = reinterpret_cast<float*>(memory + TABLE_AT);
  Epilogue::load_table(args, table, block_column, threadIdx.x, THREADS);

  Sums sums = {};
  sum_products(loader, {memory, first_row, first_column}, sums);
#ifdef WMMA
  arrange_for_epilogue(memory, sums);
#endif

  if constexpr (STAGING_BYTES > 0) __syncthreads();  // staging takes the stages' memory
#pragma unroll
  for (int m_tile = 0; m_tile < M_TILES; ++m_tile) {
    Epilogue epilogue;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      epilogue.place(args, half,
                     row_position(args, block_row + first_row + m_tile * 16 + half * 8 + threadIdx.x % 32 / 4));
    }
    epilogue.prefetch(args, block_column + first_column);
    epilogue.finish(args, sums[m_tile], table + first_column, block_column + first_column,
                    memory + warp * STAGING_BYTES);
  }
}
