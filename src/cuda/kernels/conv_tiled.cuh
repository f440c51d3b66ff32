// A convolution as a product of matrices, without tensor cores: pixels by taps and channels, times the weights.
#include "conv_plain.cuh"
#include "fma_tile.cuh"

constexpr int DEPTH = KERNEL_Y * KERNEL_X * GROUP_CHANNELS;
constexpr int FILTER_TILES = (GROUP_FILTERS + TILE_N - 1) / TILE_N;

// ACROSS neighbouring threads share a pixel, and each loads packs of INPUT_WIDTH channels.
struct Patches {
  static constexpr int ACROSS = INPUT_WIDTH > 1 && TILE_M > THREADS / 4 ? 4 : THREADS / TILE_M;
  static constexpr int PIXEL_STEP = THREADS / ACROSS, PIXELS = TILE_M / PIXEL_STEP;
  static constexpr int DEPTH_STEP = ACROSS * INPUT_WIDTH, PACKS = TILE_K / DEPTH_STEP;
  static constexpr int NOWHERE = -(1 << 30);

  const Args& args;
  int pixel, first_depth;
  Offset origins[PIXELS];
  int tops[PIXELS], lefts[PIXELS];
  Pack<Input, INPUT_WIDTH> packs[PACKS][PIXELS];

  DEVICE Patches(const Args& all, int first_pixel, int group)
      : args(all), pixel(threadIdx.x / ACROSS), first_depth(threadIdx.x % ACROSS * INPUT_WIDTH) {
#pragma unroll
    for (int p = 0; p < PIXELS; ++p) {
      int n = first_pixel + pixel + p * PIXEL_STEP;
      lefts[p] = split(n, args.out_width) * STRIDE_X - PAD_X;
      const int top = split(n, args.out_height) * STRIDE_Y - PAD_Y;
      tops[p] = n < args.batch ? top : NOWHERE;
      origins[p] = (n < args.batch ? n : 0) * args.input_n + top * args.input_y + lefts[p] * args.input_x +
                   group * GROUP_CHANNELS * channel_stride();
    }
  }

  DEVICE Offset channel_stride() const { return INPUT_WIDTH > 1 ? 1 : args.input_c; }

  DEVICE void fetch(int k) {
#pragma unroll
    for (int j = 0; j < PACKS; ++j) {
      const uint32_t depth = k + first_depth + j * DEPTH_STEP, tap = depth / GROUP_CHANNELS;
      const int down = tap / KERNEL_X * DILATION_Y, right = tap % KERNEL_X * DILATION_X;
      const Offset offset = down * args.input_y + right * args.input_x + int(depth % GROUP_CHANNELS) * channel_stride();
#pragma unroll
      for (int p = 0; p < PIXELS; ++p) {
        packs[j][p] = pack_of<Input, INPUT_WIDTH>(INPUT_ZERO);
        if ((DEPTH % TILE_K == 0 || depth < DEPTH) && uint32_t(tops[p] + down) < args.in_height &&
            uint32_t(lefts[p] + right) < args.in_width) {
          packs[j][p] = load_pack<INPUT_WIDTH>(args.input + (origins[p] + offset));
        }
      }
    }
  }

  DEVICE void put(Stage<TILE_M>& stage) const {
#pragma unroll
    for (int j = 0; j < PACKS; ++j) {
      Accumulator* const first = stage.at(first_depth + j * DEPTH_STEP, pixel);
#pragma unroll
      for (int p = 0; p < PIXELS; ++p) {
#pragma unroll
        for (int v = 0; v < INPUT_WIDTH; ++v) first[v * TILE_M + p * PIXEL_STEP] = centred(packs[j][p][v]);
      }
    }
  }
};

// The weights' rows are padded with zeros to a whole step.
struct Filters {
  static constexpr int ACROSS = TILE_N / 4, DEPTH_STEP = THREADS / ACROSS;
  static constexpr int PACKS = (TILE_K + DEPTH_STEP - 1) / DEPTH_STEP;

  int depth, column;
  const Accumulator* first;
  Pack<Accumulator, 4> packs[PACKS];

  // Columns past the group's end repeat its last pack, and their results are dropped.
  DEVICE Filters(const Args& args, int first_filter, int group)
      : depth(threadIdx.x / ACROSS),
        column(threadIdx.x % ACROSS * 4),
        first(args.weights + depth * WEIGHT_PITCH + group * GROUP_PITCH + min(first_filter + column, GROUP_PITCH - 4)) {
  }

  DEVICE bool takes_part() const { return DEPTH_STEP <= TILE_K || depth < TILE_K; }

  DEVICE void fetch(int k) {
    if (!takes_part()) return;
#pragma unroll
    for (int j = 0; j < PACKS; ++j) packs[j] = load_pack<4>(first + (k + j * DEPTH_STEP) * WEIGHT_PITCH);
    // Weights come from device memory, which takes longer than a small tile's step.
    constexpr int AHEAD = 3 * TILE_K;
    if (k + AHEAD >= DEPTH || column % 8 != 0) return;
#pragma unroll
    for (int j = 0; j < PACKS; ++j) {
      const Accumulator* const later = first + (k + AHEAD + j * DEPTH_STEP) * WEIGHT_PITCH;
      asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(later)));
    }
  }

  DEVICE void put(Stage<TILE_N>& stage) const {
    if (!takes_part()) return;
#pragma unroll
    for (int j = 0; j < PACKS; ++j)
      *reinterpret_cast<Pack<Accumulator, 4>*>(stage.at(depth + j * DEPTH_STEP, column)) = packs[j];
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, 2) kernel(const Args args) {
  // Neighbouring blocks share their pixels, which then come from the cache.
  const int first_filter = blockIdx.x % FILTER_TILES * TILE_N, group = blockIdx.x / FILTER_TILES % GROUPS;
  const int first_pixel = blockIdx.x / (FILTER_TILES * GROUPS) * TILE_M;
  Patches patches(args, first_pixel, group);
  Filters filters(args, first_filter, group);
  // The next kernel does not start early: its blocks would crowd the multiprocessors that come free first.
  wait_for_inputs();

  constexpr int V = OUTPUT_WIDTH;
  multiply_tile<V, DOWN_COLUMNS>(DEPTH, patches, filters, [&](int row, int column, const Accumulator(&sums)[V]) {
    int n = first_pixel + row;
    const int x = split(n, args.out_width), y = split(n, args.out_height);
    if (n >= args.batch || first_filter + column >= GROUP_FILTERS) return;
    const Place place = locate(args, n, y, x);
    const int filter = group * GROUP_FILTERS + first_filter + column;
    finish_sums<V>(args, place, filter, sums, fetch<V>(args, place, filter));
  });
}
