// RoiAlign, with a thread for each pack of a cell's channels. The walk's tracks are the output, the input's channel,
// the region, and the cell's row and column.
#include "scalar.cuh"

constexpr float MOST_SAMPLES = 4096;

// The samples of one cell along one axis. Places are rounded step by step, as ops/roi_align.cpp rounds them.
struct Samples {
  float first, size, count;
  int last;

  DEVICE Samples(const Args& args, float start, float end, int cell, int cells, int pixels) : last(pixels - 1) {
    constexpr float SHIFT = HALF_PIXEL ? 0.5f : 0.f;
    start = __fmul_rn(start, args.scale) - SHIFT;
    const float extent = __fmul_rn(end, args.scale) - SHIFT - start;
    size = (HALF_PIXEL || CLAMPS || !(extent < 1.f) ? extent : 1.f) / cells;
    count = SAMPLES > 0 ? SAMPLES : fmaxf(ceilf(size), CLAMPS);
    first = start + __fmul_rn(cell, size);
  }

  DEVICE bool is_valid() const { return size - size == 0.f && count <= MOST_SAMPLES; }

  struct Taps {
    int positions[2];
    float weights[2];
  };

  DEVICE Taps taps_of(const Args& args, int sample) const {
    const float place = first + (sample + args.sample_offset) * size / count;
    const float share = !CLAMPS && (place < -1.f || place > last + 1.f) ? 0.f : 1.f;
    const float inside = fminf(fmaxf(place, 0.f), last);
    const int low = min(int(inside), last);
    return {{low, min(low + 1, last)}, {share * (1.f - (inside - low)), share * (inside - low)}};
  }
};

template <int V>
DEVICE void run(const Args& args) {
  if (thread_number() >= args.element_count) return;
  const auto at = element(args, thread_number());
  begin_kernel();
  const auto corner = [&](int i) { return widen(*regions(args).at(at[2], i)); };
  const Samples rows(args, corner(1), corner(3), at[3], CELL_ROWS, args.height);
  const Samples columns(args, corner(0), corner(2), at[4], CELL_COLUMNS, args.width);
  int64_t picture = *owners(args).at(at[2]);
  if (picture < 0) picture += args.batch;
  if (picture < 0 || picture >= args.batch || !rows.is_valid() || !columns.is_valid()) {
    return report_bad_index(args.status);
  }

  const bool is_empty = rows.count <= 0.f || columns.count <= 0.f;
  float results[V];
#pragma unroll
  for (int v = 0; v < V; ++v) results[v] = TAKES_MAXIMUM && !is_empty ? -scalar::infinity() : 0.f;
  for (int y = 0; y < rows.count; ++y) {
    const Samples::Taps row = rows.taps_of(args, y);
    for (int x = 0; x < columns.count; ++x) {
      const Samples::Taps column = columns.taps_of(args, x);
      float samples[V];
#pragma unroll
      for (int tap = 0; tap < 4; ++tap) {
        const auto pack =
            load_pack<V>(pictures(args).at(Offset(picture), row.positions[tap / 2], column.positions[tap % 2]) + at[1]);
#pragma unroll
        for (int v = 0; v < V; ++v) {
          const float term = row.weights[tap / 2] * column.weights[tap % 2] * pack[v];
          samples[v] = tap == 0                             ? term
                       : TAKES_MAXIMUM && !COMPARES_SAMPLES ? fmaxf(samples[v], term)
                                                            : samples[v] + term;
        }
      }
#pragma unroll
      for (int v = 0; v < V; ++v) results[v] = TAKES_MAXIMUM ? fmaxf(results[v], samples[v]) : results[v] + samples[v];
    }
  }
#pragma unroll
  for (int v = 0; v < V; ++v) results[v] *= TAKES_MAXIMUM || is_empty ? 1.f : 1.f / (rows.count * columns.count);
  store_result(args, args.output + at[0], results);
}

extern "C" __global__ void __launch_bounds__(THREADS) kernel(const Args args) {
  args.packed ? run<WIDTH>(args) : run<1>(args);
}
