// Samples a picture at the points of a grid, with a thread for each pack of a point's channels.

enum { NEAREST, LINEAR, CUBIC };
enum { ZEROS, BORDER, REFLECTION };

constexpr int TAPS = MODE == NEAREST ? 1 : MODE == LINEAR ? 2 : 4;

struct AxisTaps {
  int positions[TAPS];  // negative where a tap reads zero
  float weights[TAPS];
};

DEVICE int padded_position(int64_t position, int size) {
  if (position >= 0 && position < size) return position;
  if (PADDING == ZEROS) return -1;
  if (PADDING == BORDER || size == 1) return position < 0 ? 0 : size - 1;
  const int64_t period = ALIGN_CORNERS ? 2 * (size - 1) : 2 * size;
  const int phase = (position % period + period) % period;
  return phase < size ? phase : period - phase - (ALIGN_CORNERS ? 0 : 1);
}

DEVICE float weight_at(float distance) {
  constexpr float A = -0.75f;
  if (MODE != CUBIC) return MODE == LINEAR ? 1.f - distance : 1.f;
  return distance <= 1.f ? ((A + 2.f) * distance - (A + 3.f)) * distance * distance + 1.f
                         : A * (distance - 1.f) * (distance - 2.f) * (distance - 2.f);
}

DEVICE AxisTaps taps_at(float coordinate, int size) {
  constexpr float FAR_AWAY = 1e15f;
  constexpr int BEFORE = MODE == CUBIC ? 1 : 0;
  // Rounded step by step, since the last place decides which pixel is the nearest.
  const float pixel = ALIGN_CORNERS ? __fmul_rn((coordinate + 1.f) * 0.5f, size - 1.f)
                                    : (__fmul_rn(coordinate + 1.f, size) - 1.f) * 0.5f;
  const float centre = fminf(fmaxf(pixel, -FAR_AWAY), FAR_AWAY);
  const float whole = MODE == NEAREST ? rintf(centre) : floorf(centre);
  AxisTaps taps;
#pragma unroll
  for (int i = 0; i < TAPS; ++i) {
    taps.positions[i] = padded_position(int64_t(whole) + (i - BEFORE), size);
    taps.weights[i] = weight_at(fabsf(i - BEFORE - (centre - whole)));
  }
  return taps;
}

template <int AXIS, int V>
DEVICE void add_taps(const Args& args, const AxisTaps (&taps)[AXES], Offset offset, bool inside, float weight,
                     float (&sums)[V]) {
  if constexpr (AXIS == AXES) {
    if (!inside) return;
    const auto pack = load_pack<V>(args.input + offset);
#pragma unroll
    for (int i = 0; i < V; ++i) sums[i] = fmaf(weight, pack[i], sums[i]);
  } else {
#pragma unroll
    for (int i = 0; i < TAPS; ++i) {
      const int position = taps[AXIS].positions[i];
      add_taps<AXIS + 1>(args, taps, offset + position * picture(args).strides[AXIS], inside && position >= 0,
                         weight * taps[AXIS].weights[i], sums);
    }
  }
}

template <int V>
DEVICE void run(const Args& args) {
  if (thread_number() >= args.element_count) return;
  const auto at = element(args, thread_number());
  begin_kernel();
  AxisTaps taps[AXES];
#pragma unroll
  for (int axis = 0; axis < AXES; ++axis) {
    // A point's coordinates come last axis first.
    taps[axis] = taps_at(widen(args.grid[at[2] + (AXES - 1 - axis) * args.grid_step]), sizes(args)[axis]);
  }
  float sums[V] = {};
  add_taps<0>(args, taps, at[1], true, 1.f, sums);
  store_result(args, args.output + at[0], sums);
}

extern "C" __global__ void __launch_bounds__(THREADS, 3) kernel(const Args args) {
  args.packed ? run<WIDTH>(args) : run<1>(args);
}
