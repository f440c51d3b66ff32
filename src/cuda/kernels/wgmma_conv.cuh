// Convolution on sm_90a as an implicit GEMM: how wgmma_main_loop.cuh gets pixels and weights.
#define WARPGROUPS
#include "fused_pointwise.cuh"

constexpr int LINEAR = 0, IM2COL = 1, HALO = 2;  // values of MODE
constexpr int TAPS = KERNEL_Y * KERNEL_X, ROW_CHANNELS = ROW_BYTES / sizeof(Input);
constexpr int A_GROUP_BYTES = (MODE == HALO && PATCH_WIDTH == 8 ? PLANE_WIDTH : 8) * ROW_BYTES;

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
  asm volatile("prefetch.tensormap [%0];" ::"l"(&args.input));
  constexpr int BYTES =
      ALL_M_TILES * ROW_BYTES * (MODE == HALO ? STRIDE_Y * STRIDE_X * PLANE_WIDTH * PLANE_HEIGHT : 64);
  uint32_t turn = 0;
  for (int tile = blockIdx.y; tile < args.tiles; tile += gridDim.y) {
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
      if constexpr (MODE == LINEAR) {
        copy_box(to, args.input, full, step * ROW_CHANNELS, m_tile * 64);
      } else if constexpr (MODE == IM2COL) {
        copy_tap(to, args.input, full, step / TAPS * ROW_CHANNELS, starts[0].x, starts[0].y, starts[0].n,
                 step % KERNEL_X * DILATION_X, step % TAPS / KERNEL_X * DILATION_Y);
      } else {
#pragma unroll
        for (int plane = 0; plane < ALL_M_TILES * STRIDE_Y * STRIDE_X; ++plane) {
          const Position& start = starts[plane / (STRIDE_Y * STRIDE_X)];
          copy_box(to + plane * PLANE_BYTES, args.input, full, step * ROW_CHANNELS, start.x + plane % STRIDE_X,
                   start.y + plane / STRIDE_X % STRIDE_Y, start.n);
        }
      }
    }
  }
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
  for (int at = blockIdx.y * PIECE; at < bytes; at += gridDim.y * PIECE) {
    prefetch_bytes(weights + at, min(PIECE, bytes - at));
  }
  uint32_t turn = 0;
  for (int tile = blockIdx.y; tile < args.tiles; tile += gridDim.y) {
#pragma unroll 1
    for (int at = 0; at < bytes; ++turn) {
      const int stage = STAGE_TAPS * BLOCK_COLUMNS * (start + at < b_offset(WIDE_STEPS) ? ROW_BYTES : TAIL_ROW_BYTES);
      block.b.wait_until_empty(turn);
      block.b.full(turn).expect(stage);
      copy_bytes(block.b.slot(turn), weights + at, stage, block.b.full(turn));
      at += stage;
    }
  }
}

DEVICE Position row_position(const Args& args, int m_tile, int row) {
  if constexpr (MODE != HALO) return nth_position(args, m_tile * 64 + row);
  constexpr int PITCH = PATCH_WIDTH == 8 ? 8 : PLANE_WIDTH;
  const Position origin = patch_origin(args, m_tile);
  const int y = origin.y + row / PITCH, x = origin.x + row % PITCH;
  const bool in_patch = PATCH_WIDTH == 8 || (row / PITCH < PATCH_HEIGHT && row % PITCH < PATCH_WIDTH);
  return {origin.n, y, x, in_patch && origin.n < args.batch && y < args.out_height && x < args.out_width};
}
