// Convolution as an implicit GEMM in FP16 or INT8: how mma_main_loop.cuh gets pixels and weights. A filter's taps and
// channels form one long row of 16-byte units.
#include "fused_pointwise.cuh"
#include "mma_stage.cuh"

constexpr int UNIT_CHANNELS = 16 / sizeof(Operand), TAP_UNITS = (CHANNELS + UNIT_CHANNELS - 1) / UNIT_CHANNELS;
constexpr int PASS_ROWS = THREADS / ROW_UNITS;
constexpr int PIXEL_PASSES = BLOCK_ROWS / PASS_ROWS, WEIGHT_PASSES = (BLOCK_COLUMNS + PASS_ROWS - 1) / PASS_ROWS;
static_assert(BLOCK_ROWS % PASS_ROWS == 0 && PASS_ROWS % 8 == 0);

using Unit = Pack<uint32_t, 4>;

#ifdef POOLED
// Counts through patches of two rows of eight.
DEVICE Position row_position(const Args& args, int index) {
  const int patch = index >> 4, row = patch / args.patches_x, n = row / args.patches_y;
  const int y = (row - n * args.patches_y) * 2 + (index >> 3 & 1), x = (patch - row * args.patches_x) * 8 + (index & 7);
  return {n, y, x, n < args.batch && y < args.out_height && x < args.out_width};
}
#else
DEVICE Position row_position(const Args& args, int index) { return nth_position(args, index); }
#endif

// Brings a step's pixels and weights to shared memory: directly if ASYNC, else through registers.
class Loader {
 public:
  DEVICE Loader(const Args& args, char* memory, int first_pixel, int filter_tile)
      : args_(args),
        memory_(memory),
        weights_(reinterpret_cast<const Unit*>(args.weights) + size_t(filter_tile) * STEPS * BLOCK_COLUMNS * ROW_UNITS +
                 threadIdx.x) {
#pragma unroll
    for (int pass = 0; pass < PIXEL_PASSES; ++pass) {
      const Position wanted = row_position(args, first_pixel + pass * PASS_ROWS + threadIdx.x / ROW_UNITS);
      const Position position = wanted.valid ? wanted : Position{};
      Origin& origin = origins_[pass];
      origin.y = position.y * STRIDE_Y - PAD_Y;
      origin.x = position.x * STRIDE_X - PAD_X;
      origin.offset = position.n * args.input_n + origin.y * args.input_y + origin.x * args.input_x;
    }
  }

  DEVICE void begin(int step) {
    const int unit = step * ROW_UNITS + threadIdx.x % ROW_UNITS, tap = unit / TAP_UNITS;
    const int channel = unit % TAP_UNITS * UNIT_CHANNELS;
    const int y = tap / KERNEL_X * DILATION_Y, x = tap % KERNEL_X * DILATION_X;
    const Offset offset = y * args_.input_y + x * args_.input_x + channel * (ALIGNED ? 1 : args_.input_c);
    constexpr bool WHOLE_STEPS = STEPS * ROW_UNITS == KERNEL_Y * KERNEL_X * TAP_UNITS;
    const int channels = !WHOLE_STEPS && tap >= KERNEL_Y * KERNEL_X ? 0
                         : CHANNELS % UNIT_CHANNELS == 0            ? UNIT_CHANNELS
                                                                    : min(CHANNELS - channel, UNIT_CHANNELS);
#pragma unroll
    for (int pass = 0; pass < PIXEL_PASSES; ++pass) {
      const Origin& origin = origins_[pass];
      const bool inside = !PADDED || (uint32_t(origin.y + y) < uint32_t(args_.in_height) &&
                                      uint32_t(origin.x + x) < uint32_t(args_.in_width));
      const int count = inside ? channels : 0;
      const Input* from = args_.input + (count > 0 ? origin.offset + offset : 0);
      if constexpr (ASYNC) {
        copy_async(pixel_place(step, pass), from, count * sizeof(Input));
      } else {
        pixel_units_[pass] = load(from, count);
      }
    }
#pragma unroll
    for (int pass = 0; pass < WEIGHT_PASSES; ++pass) {
      if (!has_weights(pass)) continue;
      const Unit* from = weights_ + step * BLOCK_COLUMNS * ROW_UNITS + pass * THREADS;
      if constexpr (ASYNC) {
        copy_async(weight_place(step, pass), from, 16);
      } else {
        weight_units_[pass] = *from;
      }
    }
  }

  DEVICE void end(int step) {
    if constexpr (!ASYNC) {
#pragma unroll
      for (int pass = 0; pass < PIXEL_PASSES; ++pass) *pixel_place(step, pass) = pixel_units_[pass];
#pragma unroll
      for (int pass = 0; pass < WEIGHT_PASSES; ++pass) {
        if (has_weights(pass)) *weight_place(step, pass) = weight_units_[pass];
      }
    }
  }

  // Once for every step, even past the last, so that wait() can count.
  static DEVICE void commit() {
    if constexpr (ASYNC) asm volatile("cp.async.commit_group;" ::: "memory");
  }
  static DEVICE void wait() {
    if constexpr (ASYNC) asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
    __syncthreads();
  }

 private:
  struct Origin {
    Offset offset;
    int y, x;
  };

  static DEVICE bool has_weights(int pass) {
    return (pass + 1) * PASS_ROWS <= BLOCK_COLUMNS || pass * THREADS + threadIdx.x < BLOCK_COLUMNS * ROW_UNITS;
  }
  DEVICE Unit* pixel_place(int step, int pass) const {
    const int place = unit_place(threadIdx.x / ROW_UNITS, threadIdx.x % ROW_UNITS) + pass * PASS_ROWS * ROW_PITCH;
    return reinterpret_cast<Unit*>(memory_ + uint32_t(step) % STAGES * STAGE_BYTES + place);
  }
  DEVICE Unit* weight_place(int step, int pass) const {
    if constexpr (!SWIZZLED) return pixel_place(step, PIXEL_PASSES + pass);
    // The weights were swizzled when they were packed.
    return reinterpret_cast<Unit*>(memory_ + uint32_t(step) % STAGES * STAGE_BYTES + B_AT) + pass * THREADS +
           threadIdx.x;
  }

  template <class Values>
  DEVICE void report_overflow(const Values& values) const {
    RangeCheck range;
    range.add(values);
    range.report(args_.overflow);
  }

  DEVICE Unit load(const Input* from, int count) const {
    Unit unit{};
    if (ALIGNED && count == UNIT_CHANNELS) {
      unit = *reinterpret_cast<const Unit*>(from);
    } else if (!ALIGNED || CHANNELS % UNIT_CHANNELS != 0) {
      decltype(widen(Input{})) values[UNIT_CHANNELS];
#pragma unroll
      for (int i = 0; i < UNIT_CHANNELS; ++i) values[i] = i < count ? widen(from[i * args_.input_c]) : 0;
      Pack<Operand, UNIT_CHANNELS> pack;
      pack.set(values);
      if constexpr (is_same<Input, float>) report_overflow(values);
#pragma unroll
      for (int i = 0; i < 4; ++i) unit.items[i] = pack.words[i];
    }
    return unit;
  }

  const Args& args_;
  char* memory_;
  const Unit* weights_;
  Origin origins_[PIXEL_PASSES];
  Unit pixel_units_[PIXEL_PASSES], weight_units_[WEIGHT_PASSES];
};

#include "mma_main_loop.cuh"
