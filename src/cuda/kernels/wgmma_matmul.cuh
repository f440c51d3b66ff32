// Batched products of two activations on sm_90a: how wgmma_main_loop.cuh gets them. A transposed operand comes in
// squares of 64 by 64.
#include "operator_epilogue.cuh"

constexpr int SQUARE_BYTES = 64 * ROW_BYTES;

using DescriptorA = Either<A_TRANSPOSED, TransposedDescriptor<ROW_BYTES, SQUARE_BYTES>, MatrixDescriptor<ROW_BYTES>>;
template <int ROW>
using DescriptorB = Either<B_TRANSPOSED, TransposedDescriptor<ROW, SQUARE_BYTES>, MatrixDescriptor<ROW>>;
DEVICE constexpr int tap_offset(int) { return 0; }

#include "wgmma_main_loop.cuh"

// Calls `copy(to, done, matrix, first row, first depth)` for each step of the block's tiles.
template <int BYTES, class AnyRing, class Copy>
DEVICE void fill(const Args& args, const Block& block, const AnyRing& ring, Copy copy) {
  uint32_t turn = 0;
  for (int tile = first_tile(); tile < args.tiles; tile += tile_stride()) {
    const int m_tile = first_m_tile(args, tile);
    const StackIndex matrix(args, m_tile / args.matrix_m_tiles);
#pragma unroll 1
    for (int step = block.first_step; step < block.end_step; ++step, ++turn) {
      ring.wait_until_empty(turn);
      ring.full(turn).expect(BYTES);
      copy(ring.slot(turn), ring.full(turn), matrix, m_tile % args.matrix_m_tiles * 64, step * 64);
    }
  }
}

DEVICE void copy_a(const Args& args, const Block& block) {
  begin_kernel();
  fill<ALL_M_TILES * SQUARE_BYTES>(args, block, block.a,
                                   [&](uint32_t to, Mbarrier done, const StackIndex& matrix, int top, int depth) {
#pragma unroll
                                     for (int row = 0; row < ALL_M_TILES * 64; row += 64) {
                                       copy_left(args, to + row * ROW_BYTES, done, matrix,
                                                 A_TRANSPOSED ? depth : top + row, A_TRANSPOSED ? top + row : depth);
                                     }
                                   });
}

DEVICE void copy_b(const Args& args, const Block& block) {
  wait_for_inputs();
  fill<BLOCK_COLUMNS * ROW_BYTES>(args, block, block.b,
                                  [&](uint32_t to, Mbarrier done, const StackIndex& matrix, int, int depth) {
                                    const int left = first_column_of(blockIdx.x);
                                    if constexpr (!B_TRANSPOSED) copy_right(args, to, done, matrix, left, depth);
#pragma unroll
                                    for (int column = 0; column < BLOCK_COLUMNS * B_TRANSPOSED; column += 64) {
                                      copy_right(args, to + column * ROW_BYTES, done, matrix, depth, left + column);
                                    }
                                  });
}

DEVICE Position row_position(const Args& args, int m_tile, int row) {
  return StackIndex(args, m_tile / args.matrix_m_tiles).position(args, m_tile % args.matrix_m_tiles * 64 + row);
}
