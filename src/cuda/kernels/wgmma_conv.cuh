// Convolution on sm_90a as an implicit GEMM: how wgmma_main_loop.cuh gets pixels and weights.
#define WARPGROUPS
#include "fused_pointwise.cuh"

constexpr int LINEAR = 0, IM2COL = 1, HALO = 2;  // values of MODE
constexpr int TAPS = KERNEL_Y * KERNEL_X, ROW_CHANNELS = ROW_BYTES / sizeof(Input);
using DescriptorA = MatrixDescriptor<ROW_BYTES, (MODE == HALO && PATCH_WIDTH == 8 ? PLANE_WIDTH : 8) * ROW_BYTES>;
template <int ROW>
using DescriptorB = MatrixDescriptor<ROW>;

// A strided filter finds them in the plane of its row's and column's remainders.
DEVICE constexpr int tap_offset(int tap) {
  const int y = tap / KERNEL_X * DILATION_Y, x = tap % KERNEL_X * DILATION_X;
  return (y % STRIDE_Y * STRIDE_X + x % STRIDE_X) * PLANE_BYTES +
         (y / STRIDE_Y * PLANE_WIDTH + x / STRIDE_X) * ROW_BYTES;
}

#include "wgmma_main_loop.cuh"

DEVICE Position patch_origin(const Args& args, int patch) {
  const int row = patch / args.patches_x, n = row / args.patches_y;
  return {n, (row - n * args.patches_y) * PATCH_HEIGHT, (patch - row * args.patches_x) * PATCH_WIDTH};
}

DEVICE void copy_a(const Args& args, const Block& block) {
  prefetch_map(args.input);
  constexpr int BYTES =
      ALL_M_TILES * ROW_BYTES * (MODE == HALO ? STRIDE_Y * STRIDE_X * PLANE_WIDTH * PLANE_HEIGHT : 64);
  uint32_t turn = 0;
  for (int tile = first_tile(); tile < args.tiles; tile += tile_stride()) {
    const int m_tile = first_m_tile(args, tile), row = m_tile * 64 / args.out_width;
    Position starts[ALL_M_TILES];
#pragma unroll
    for (int i = 0; i < ALL_M_TILES; ++i) {
      const Position at = MODE == HALO
                              ? patch_origin(args, m_tile + i)
                              : Position{row / args.out_height, row % args.out_height, m_tile * 64 % args.out_width};
      starts[i] = {at.n, at.y * STRIDE_Y - PAD_Y, at.x * STRIDE_X - PAD_X};
    }
    if (turn == 0) {
      wait_for_inputs();
      launch_dependents();
    }
#pragma unroll 1
    for (int step = block.first_step; step < block.end_step; ++step, ++turn) {
      block.a.wait_until_empty(turn);
      const uint32_t to = block.a.slot(turn);
      const Mbarrier full = block.a.full(turn);
      full.expect(BYTES);
      if (MULTICAST_A && turn % 2 != blockIdx.x % 2) continue;
      if constexpr (MODE == LINEAR) {
        copy_box<MULTICAST_A>(to, args.input, full, step * ROW_CHANNELS, m_tile * 64);
      } else if constexpr (MODE == IM2COL) {
        copy_tap<MULTICAST_A>(to, args.input, full, step / TAPS * ROW_CHANNELS, starts[0].x, starts[0].y, starts[0].n,
                              step % KERNEL_X * DILATION_X, step % TAPS / KERNEL_X * DILATION_Y);
      } else {
#pragma unroll
        for (int plane = 0; plane < ALL_M_TILES * STRIDE_Y * STRIDE_X; ++plane) {
          const Position& start = starts[plane / (STRIDE_Y * STRIDE_X)];
          copy_box<MULTICAST_A>(to + plane * PLANE_BYTES, args.input, full, step * ROW_CHANNELS,
                                start.x + plane % STRIDE_X, start.y + plane / STRIDE_X % STRIDE_Y, start.n);
        }
      }
    }
  }
  block.a.close(turn);
}

// Weights do not depend on the layer before, so they load while it still runs.
DEVICE void copy_b(const Args& args, const Block& block) {
  const int start = b_offset(block.first_step), bytes = b_offset(block.end_step) - start;
  const char* weights = reinterpret_cast<const char*>(args.weights) + size_t(blockIdx.x) * b_offset(STEPS) + start;
  if constexpr (RESIDENT) {
    block.b.full(0).expect(bytes);
    copy_bytes(block.b.slot(0), weights, bytes, block.b.full(0));
    return;
  }
  constexpr int PIECE = 16384;
  for (int at = first_tile() * PIECE; at < bytes; at += tile_stride() * PIECE) {
    prefetch_bytes(weights + at, min(PIECE, bytes - at));
  }
  uint32_t turn = 0;
  for (int tile = first_tile(); tile < args.tiles; tile += tile_stride()) {
#pragma unroll 1
    for (int at = 0; at < bytes; ++turn) {
      const int stage = STAGE_TAPS * BLOCK_COLUMNS * (start + at < b_offset(WIDE_STEPS) ? ROW_BYTES : TAIL_ROW_BYTES);
      block.b.wait_until_empty(turn);
      block.b.full(turn).expect(stage);
      if (!MULTICAST_B || turn % 2 == blockIdx.z)
        copy_bytes<MULTICAST_B>(block.b.slot(turn), weights + at, stage, block.b.full(turn));
      at += stage;
    }
  }
  block.b.close(turn);
}

DEVICE Position row_position(const Args& args, int m_tile, int row) {
  if constexpr (MODE != HALO) return nth_position(args, m_tile * 64 + row);
  constexpr int PITCH = PATCH_WIDTH == 8 ? 8 : PLANE_WIDTH;
  const Position origin = patch_origin(args, m_tile);
  const int y = origin.y + row / PITCH, x = origin.x + row % PITCH;
  const bool in_patch = PATCH_WIDTH == 8 || (row / PITCH < PATCH_HEIGHT && row % PITCH < PATCH_WIDTH);
  return {origin.n, y, x, in_patch && origin.n < args.batch && y < args.out_height && x < args.out_width};
}
