// The main loop of a matrix product with mma.sync, on sm_75 and later, as a whole kernel.
//
// The including file says how operands are fetched. It has Epilogue; row_position(args, row), where a row's results
// belong; and Loader, whose copies of a step are in flight from begin(step) to end(step), or from commit() to wait().

DEVICE void multiply(uint32_t stage, int first_row, int first_column, Accumulator (&sums)[M_TILES][ACCUMULATORS]) {
  const int lane = threadIdx.x % 32;
  const int a_place = swizzled(first_row + lane % 16, lane / 16);
  const int b_place = swizzled(first_column + lane / 16 * 8 + lane % 8, lane / 8 % 2);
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

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) kernel(const Args args) {
  extern __shared__ __align__(128) char memory[];
  constexpr int COLUMN_TILES = PADDED_COLUMNS / BLOCK_COLUMNS;
  const int tile = args.backward ? gridDim.x - 1 - blockIdx.x : blockIdx.x, warp = threadIdx.x / 32;
  const int block_row = tile / COLUMN_TILES * BLOCK_ROWS, block_column = first_column_of(tile % COLUMN_TILES);
  const int first_row = warp % WARPS_DOWN * M_TILES * 16,
            first_column = threadIdx.x % THREADS / 32 / WARPS_DOWN * WARP_COLUMNS;
  Loader loader(args, memory, block_row, tile % COLUMN_TILES);
  begin_kernel();
#pragma unroll
  for (int step = 0; step < STAGES - 1; ++step) {
    if (step < STEPS) loader.begin(step);
    if (step < STEPS) loader.end(step);
    loader.commit();
  }
  float* table = reinterpret_cast<float*>(memory + TABLE_AT);
  Epilogue::load_table(args, table, block_column, threadIdx.x, THREADS);

  Accumulator sums[M_TILES][ACCUMULATORS] = {};
#pragma unroll 1
  for (int step = 0; step < STEPS; ++step) {
    const int ahead = step + STAGES - 1;
    loader.wait();
    if (ahead < STEPS) loader.begin(ahead);
    loader.commit();
    multiply(uint32_t(__cvta_generic_to_shared(memory)) + uint32_t(step) % STAGES * STAGE_BYTES, first_row,
             first_column, sums);
    if (ahead < STEPS) loader.end(ahead);
  }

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
