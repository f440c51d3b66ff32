// A convolution with few channels to a group. A thread takes OUTPUT_WIDTH filters at PIXELS neighbouring pixels of a
// row, which share their loads. In a depthwise layer each of those filters has its own channel; otherwise they are of
// one group.
#include "conv_plain.cuh"

constexpr int V = OUTPUT_WIDTH;
constexpr bool DEPTHWISE = GROUP_CHANNELS == 1 && GROUP_FILTERS == 1;
constexpr int SPAN = (PIXELS - 1) * STRIDE_X + (KERNEL_X - 1) * DILATION_X + 1;

// Adds one row of taps for one pack of channels. `row` is the offset of that pack at column 0.
DEVICE void add_row(const Args& args, Offset row, bool inside, int left, const Accumulator* weights,
                    Accumulator (&sums)[PIXELS][V]) {
  Pack<Input, INPUT_WIDTH> packs[SPAN];
#pragma unroll
  for (int i = 0; i < SPAN; ++i) {
    packs[i] = pack_of<Input, INPUT_WIDTH>(INPUT_ZERO);
    if (inside && uint32_t(left + i) < args.in_width) {
      packs[i] = load_pack<INPUT_WIDTH>(args.input + (row + (left + i) * args.input_x));
    }
  }
#pragma unroll
  for (int tap = 0; tap < KERNEL_X; ++tap) {
#pragma unroll
    for (int c = 0; c < (DEPTHWISE ? 1 : INPUT_WIDTH); ++c) {
      const auto factors = load_pack<V>(weights + (tap * GROUP_CHANNELS + c) * WEIGHT_PITCH);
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
extern "C" __global__ void __launch_bounds__(THREADS, 4) kernel(const Args args) {
  int n = thread_number();
  const int filter = split(n, FILTERS / V) * V;
  const int x = split(n, args.runs) * PIXELS, y = split(n, args.out_height);
  if (n >= args.batch) return;
  const Offset channel_stride = INPUT_WIDTH > 1 ? 1 : args.input_c;
  const Offset origin = n * args.input_n + filter / GROUP_FILTERS * GROUP_CHANNELS * channel_stride;
  begin_kernel();

  Operands<V> operands[PIXELS];
#pragma unroll
  for (int p = 0; p < PIXELS; ++p) {
    if (x + p < args.out_width) operands[p] = fetch<V>(args, locate(args, n, y, x + p), filter);
  }
  Accumulator sums[PIXELS][V] = {};
  constexpr int UNROLLED = KERNEL_Y * SPAN <= 27 ? KERNEL_Y : 1;
#pragma unroll 1
  for (int c = 0; c < GROUP_CHANNELS; c += INPUT_WIDTH) {
#pragma unroll UNROLLED
    for (int tap = 0; tap < KERNEL_Y; ++tap) {
      const int row = y * STRIDE_Y - PAD_Y + tap * DILATION_Y;
      add_row(args, origin + row * args.input_y + c * channel_stride, uint32_t(row) < args.in_height,
              x * STRIDE_X - PAD_X, args.weights + (tap * KERNEL_X * GROUP_CHANNELS + c) * WEIGHT_PITCH + filter, sums);
    }
  }
#pragma unroll
  for (int p = 0; p < PIXELS; ++p) {
    if (x + p < args.out_width) finish_sums<V>(args, locate(args, n, y, x + p), filter, sums[p], operands[p]);
  }
}
