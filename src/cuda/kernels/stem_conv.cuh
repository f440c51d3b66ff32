// A network's first convolution: up to four channels in any layout and type, on the tensor cores of sm_75 and later.
//
// A block copies a tile's window to shared memory as pixels of four halves. Each lane then reads one tap's pixel as
// its part of a product, so a step takes four taps.
#ifdef WARPGROUPS
#include "hopper.cuh"
#else
#include "mma.cuh"
#endif
#include "pooled_epilogue.cuh"

constexpr int TAPS = KERNEL_Y * KERNEL_X, STEPS = (TAPS + 3) / 4;
constexpr int WARPS_ACROSS = BLOCK_COLUMNS / WARP_COLUMNS, WARPS_DOWN = THREADS / 32 / WARPS_ACROSS;
constexpr int WINDOW_HEIGHT = (TILE_HEIGHT - 1) * STRIDE_Y + (KERNEL_Y - 1) * DILATION_Y + 1;
constexpr int WINDOW_WIDTH = (TILE_WIDTH - 1) * STRIDE_X + (KERNEL_X - 1) * DILATION_X + 1;
// A thread keeps one column of the window's body, so its addresses differ by constants. The rim is what is left.
constexpr int BODY_WIDTH = WINDOW_WIDTH >= 64 ? 64 : WINDOW_WIDTH >= 32 ? 32 : 16, PASS_ROWS = THREADS / BODY_WIDTH;
constexpr int BODIES = WINDOW_WIDTH / BODY_WIDTH, RIM_WIDTH = WINDOW_WIDTH % BODY_WIDTH;
constexpr int BODY_PASSES = (WINDOW_HEIGHT + PASS_ROWS - 1) / PASS_ROWS * BODIES;
constexpr int PASSES = BODY_PASSES + (WINDOW_HEIGHT * RIM_WIDTH + THREADS - 1) / THREADS;

// How far a lane's second pixel lies from its first.
#ifdef POOLED
constexpr int SECOND_DOWN = 1, SECOND_RIGHT = 0;
#else
constexpr int SECOND_DOWN = 0, SECOND_RIGHT = 8;
#endif
constexpr int RUN_WIDTH = 8 + SECOND_RIGHT, RUNS_ACROSS = TILE_WIDTH / RUN_WIDTH;

using FourHalves = Pack<uint32_t, 2>;

struct Tile {
  int n, y, x;

  DEVICE Tile(const Args& args, int index) {
    const int row = index / args.tiles_x;
    n = row / args.tiles_y;
    y = (row - n * args.tiles_y) * TILE_HEIGHT;
    x = (index - row * args.tiles_x) * TILE_WIDTH;
  }
};

// A thread's share of a window, on its way to shared memory.
struct Share {
  decltype(widen(Input{})) values[PASSES][CHANNELS];

  // Calls `visit(pass, y, x, further down, further right)` for each of the thread's pixels.
  template <class Visit>
  static DEVICE void for_each_pixel(Visit visit) {
    const int thread = threadIdx.x % THREADS;
#pragma unroll
    for (int pass = 0; pass < BODY_PASSES; ++pass) {
      visit(pass, thread / BODY_WIDTH, thread % BODY_WIDTH, pass / BODIES * PASS_ROWS, pass % BODIES * BODY_WIDTH);
    }
    if constexpr (RIM_WIDTH > 0) {
#pragma unroll
      for (int pass = BODY_PASSES; pass < PASSES; ++pass) {
        const int pixel = (pass - BODY_PASSES) * THREADS + thread;
        visit(pass, pixel / RIM_WIDTH, pixel % RIM_WIDTH, 0, BODIES * BODY_WIDTH);
      }
    }
  }

  DEVICE void load(const Args& args, const Tile& tile) {
    const int top = tile.y * STRIDE_Y - PAD_Y, left = tile.x * STRIDE_X - PAD_X;
    for_each_pixel([&](int pass, int y, int x, int down, int right) {
      const bool inside = y + down < WINDOW_HEIGHT && uint32_t(top + y + down) < uint32_t(args.in_height) &&
                          uint32_t(left + x + right) < uint32_t(args.in_width);
      const Input* first = args.input + (tile.n * args.input_n + (top + y) * args.input_y + (left + x) * args.input_x);
      asm("" : "+l"(first));  // keeps the compiler from folding the constants into this sum
#pragma unroll
      for (int c = 0; c < CHANNELS; ++c) {
        const Input* from = first + (down * args.input_y + right * args.input_x + c * args.input_c);
        __builtin_assume(__isGlobal(from));
        values[pass][c] = inside ? widen(*from) : INPUT_ZERO;
      }
    });
  }

  DEVICE void store(const Args& args, FourHalves* window) const {
    RangeCheck range;
    for_each_pixel([&](int pass, int y, int x, int down, int right) {
      const auto channel = [&](int c) { return c < CHANNELS ? float(values[pass][c % CHANNELS] - INPUT_ZERO) : 0.f; };
      if (y + down >= WINDOW_HEIGHT) return;
      window[(y + down) * WINDOW_WIDTH + x + right] = {
          {two_halves(channel(0), channel(1)), two_halves(channel(2), channel(3))}};
      range.add({channel(0), channel(1), channel(2), channel(3)});
    });
    if constexpr (is_same<Input, float>) range.report(args.overflow);
  }
};

#ifdef WARPGROUPS
// The weights stay in shared memory.
class Multiplier {
 public:
  DEVICE Multiplier(const Args& args, char* memory, int) : weights_(uint32_t(__cvta_generic_to_shared(memory))) {
    using Unit = Pack<uint32_t, 4>;
    constexpr int UNITS = STEPS * BLOCK_COLUMNS * 2;
    for (int i = threadIdx.x; i < UNITS; i += THREADS) {
      reinterpret_cast<Unit*>(memory)[i] = reinterpret_cast<const Unit*>(args.weights)[blockIdx.y * UNITS + i];
    }
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

  DEVICE void multiply(const uint32_t (&pixels)[STEPS][4], float (&sums)[ACCUMULATORS]) const {
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < STEPS; ++step) wgmma(sums, pixels[step], weights_.at(step * BLOCK_COLUMNS * 32), step);
    wgmma_commit();
    wgmma_wait<0>();
#pragma unroll
    for (float& sum : sums) pin(sum);
  }

 private:
  MatrixDescriptor<32> weights_;
};
#else
// The weights stay in registers.
class Multiplier {
 public:
  DEVICE Multiplier(const Args& args, char*, int first_column) {
    const FourHalves* mine = reinterpret_cast<const FourHalves*>(args.weights) +
                             (blockIdx.y * STEPS * BLOCK_COLUMNS + first_column) * 4 + threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < STEPS * TILES; ++i) weights_[i] = mine[(i / TILES * BLOCK_COLUMNS + i % TILES * 8) * 4];
  }

  DEVICE void multiply(const uint32_t (&pixels)[STEPS][4], float (&sums)[ACCUMULATORS]) const {
#pragma unroll
    for (float& sum : sums) sum = 0;
#pragma unroll
    for (int i = 0; i < STEPS * TILES; ++i)
      mma(sums + i % TILES * 4, pixels[i / TILES], weights_[i][0], weights_[i][1]);
  }

 private:
  static constexpr int TILES = WARP_COLUMNS / 8;
  FourHalves weights_[STEPS * TILES];
};
#endif

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM) kernel(const Args args) {
  extern __shared__ __align__(1024) char memory[];
  FourHalves* window = reinterpret_cast<FourHalves*>(memory + WINDOW_AT);
  float* table = reinterpret_cast<float*>(memory + TABLE_AT);
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int first_column = threadIdx.x / 32 % WARPS_ACROSS * WARP_COLUMNS;
  const int block_filter = first_column_of(blockIdx.y);

  const Multiplier multiplier(args, memory, first_column);
  int tap_places[STEPS];
#pragma unroll
  for (int step = 0; step < STEPS; ++step) {
    const int tap = min(step * 4 + lane % 4, TAPS - 1);
    tap_places[step] = tap / KERNEL_X * DILATION_Y * WINDOW_WIDTH + tap % KERNEL_X * DILATION_X + lane / 4 * STRIDE_X;
  }
  begin_kernel();
  Share share;
  if (LOADS_AHEAD) share.load(args, Tile(args, blockIdx.x));
  TileEpilogue::load_table(args, table, block_filter, threadIdx.x, THREADS);

  for (int index = blockIdx.x; index < args.tiles; index += gridDim.x) {
    const Tile tile(args, index);
    if (!LOADS_AHEAD) share.load(args, tile);
    __syncthreads();
    share.store(args, window);
    __syncthreads();
    if (LOADS_AHEAD && index + gridDim.x < args.tiles) share.load(args, Tile(args, index + gridDim.x));

#pragma unroll 2
    for (int first = 0; first < TILE_HEIGHT * TILE_WIDTH / 16; first += WARPS_DOWN) {
      const int run = first + warp / WARPS_ACROSS;
      const int y = run / RUNS_ACROSS * (1 + SECOND_DOWN), x = run % RUNS_ACROSS * RUN_WIDTH;
      const FourHalves* origin = window + y * STRIDE_Y * WINDOW_WIDTH + x * STRIDE_X;
      PooledEpilogue epilogue;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int out_y = tile.y + y + half * SECOND_DOWN, out_x = tile.x + x + half * SECOND_RIGHT + lane / 4;
        epilogue.place(args, half, {tile.n, out_y, out_x, out_y < args.out_height && out_x < args.out_width});
      }
      epilogue.prefetch(args, block_filter + first_column);
      uint32_t pixels[STEPS][4];
#pragma unroll
      for (int i = 0; i < 2 * STEPS; ++i) {
        const FourHalves pixel =
            origin[tap_places[i / 2] + i % 2 * (SECOND_DOWN * STRIDE_Y * WINDOW_WIDTH + SECOND_RIGHT * STRIDE_X)];
        pixels[i / 2][i % 2] = pixel[0];
        pixels[i / 2][i % 2 + 2] = pixel[1];
      }
      float sums[ACCUMULATORS];
      multiplier.multiply(pixels, sums);
      epilogue.finish(args, sums, table + first_column, block_filter + first_column,
                      memory + STAGING_AT + warp * STAGING_BYTES);
    }
  }
}
