// A convolution with few channels to a group. A thread takes OUTPUT_WIDTH filters at ROWS by PIXELS neighbouring
// pixels, which share their loads. In a depthwise layer each of those filters has its own channel; otherwise they are
// of one group.
#include "conv_plain.cuh"

constexpr int V = OUTPUT_WIDTH;
constexpr bool DEPTHWISE = GROUP_CHANNELS == 1 && GROUP_FILTERS == 1;
constexpr int SPAN = (PIXELS - 1) * STRIDE_X + (KERNEL_X - 1) * DILATION_X + 1;
constexpr int INPUT_ROWS = (ROWS - 1) * STRIDE_Y + (KERNEL_Y - 1) * DILATION_Y + 1;

using InputRow = Pack<Input, INPUT_WIDTH>[SPAN];

// One pack of channels, whose offset at row and column 0 is `origin`.
DEVICE void load_row(const Args& args, Offset origin, int row, int left, InputRow& packs) {
  const Input* const first = args.input + (origin + row * args.input_y + left * args.input_x);
#pragma unroll
  for (int i = 0; i < SPAN; ++i) {
    packs[i] = pack_of<Input, INPUT_WIDTH>(INPUT_ZERO);
    if (uint32_t(row) < args.in_height && uint32_t(left + i) < args.in_width)
      packs[i] = load_pack<INPUT_WIDTH>(first + i * args.input_x);
  }
}

// Adds one row of taps.
DEVICE void add_row(const InputRow& packs, const Accumulator* weights, int tap_y, Accumulator (&sums)[PIXELS][V]) {
#pragma unroll
  for (int tap = 0; tap < KERNEL_X; ++tap) {
#pragma unroll
    for (int c = 0; c < (DEPTHWISE ? 1 : INPUT_WIDTH); ++c) {
      const auto factors = load_pack<V>(weights + ((tap_y * KERNEL_X + tap) * GROUP_CHANNELS + c) * WEIGHT_PITCH);
#pragma unroll
      for (int p = 0; p < PIXELS; ++p) {
#pragma unroll
        for (int v = 0; v < V; ++v) {
          sums[p][v] += centred(packs[p * STRIDE_X + tap * DILATION_X][DEPTHWISE ? v : c]) * factors[v];
        }
      }
    }
  }
}

// Without a bound on blocks, the compiler saves registers by making loads wait for each other.
extern "C" __global__ void __launch_bounds__(THREADS, ROWS > 1 ? 3 : 4) kernel(const Args args) {
  int n = thread_number();
  const int filter = split(n, FILTERS / V) * V;
  const int x = split(n, args.runs) * PIXELS, y = split(n, args.bands) * ROWS;
  if (n >= args.batch) return;
  const Offset channel_stride = INPUT_WIDTH > 1 ? 1 : args.input_c;
  const Offset origin = n * args.input_n + filter / GROUP_FILTERS * GROUP_CHANNELS * channel_stride;
  const int top = y * STRIDE_Y - PAD_Y, left = x * STRIDE_X - PAD_X;
  const auto for_each_pixel = [&](int row, auto visit) {
#pragma unroll
    for (int p = 0; p < PIXELS; ++p) {
      if (x + p < args.out_width && (row == 0 || y + row < args.out_height)) visit(p, locate(args, n, y + row, x + p));
    }
  };
  Operands<V> operands[ROWS][PIXELS];
  const auto fetch_row = [&](int row) {
    for_each_pixel(row, [&](int p, const Place& place) { operands[row][p] = fetch<V>(args, place, filter); });
  };
  begin_kernel();

  fetch_row(0);
  Accumulator sums[ROWS][PIXELS][V] = {};
  constexpr int STEP = ROWS > 1 ? 1 : DILATION_Y, UNROLLED = ROWS > 1 || KERNEL_Y * SPAN <= 27 ? INPUT_ROWS : 1;
#pragma unroll 1
  for (int c = 0; c < GROUP_CHANNELS; c += INPUT_WIDTH) {
#pragma unroll UNROLLED
    for (int nth = 0; nth < INPUT_ROWS; nth += STEP) {
      InputRow packs;
      load_row(args, origin + c * channel_stride, top + nth, left, packs);
#pragma unroll
      for (int row = 0; row < ROWS; ++row) {
        const int below = nth - row * STRIDE_Y;
        if (ROWS == 1 || (below >= 0 && below % DILATION_Y == 0 && below / DILATION_Y < KERNEL_Y))
          add_row(packs, args.weights + c * WEIGHT_PITCH + filter, below / DILATION_Y, sums[row]);
      }
    }
  }
#pragma unroll
  for (int row = 1; row < ROWS; ++row) fetch_row(row);
#pragma unroll
  for (int row = 0; row < ROWS; ++row) {
    for_each_pixel(
        row, [&](int p, const Place& place) { finish_sums<V>(args, place, filter, sums[row][p], operands[row][p]); });
  }
}
