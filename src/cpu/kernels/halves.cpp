// Products in Arm's FP16 vectors, which hold twice as many filters as its FP32 ones. The input stays in floats and is
// rounded as it is loaded. Short runs are summed in halves, and the runs in floats.

#include "cpu/kernels/tile.h"

namespace kiln::cpu::KILN_ISA {
namespace {

constexpr int longest_run = 32;
static_assert(half_lanes == 2 * lanes);

/// The slow way, for a tile in which an input or a run has passed a half's range.
__attribute__((noinline)) Floats sum_in_floats(const Product& product, const char* row, int vector) {
  const auto* weights = static_cast<const HalfBits*>(product.weights) + vector * lanes;
  Floats sum = {};
  for (int tap = 0; tap < product.tap_count; ++tap) {
    for (int step = 0; step < product.steps; ++step, weights += product.vectors * lanes)
      sum = fma(splat(load_as<float>(row + product.taps[tap] + step * step_bytes)), load(weights), sum);
  }
  return sum;
}

struct HalfTile {
  static constexpr TileRows most_rows = {{0, 0, registers == 32 ? 8 : 2, 0, registers == 32 ? 6 : 0}};

  template <int Rows, int Vectors>
  static KILN_INLINE const char* run(const Product& product, int first_row, const char* ahead) {
    constexpr int columns = Vectors / 2;
    const char* rows[Rows];
    find_rows(product, first_row, rows);
    Floats totals[Rows][Vectors] = {};
    const auto* weights = static_cast<const Halves*>(product.weights);
    for (int tap = 0; tap < product.tap_count; ++tap) {
      const int64_t end = product.taps[tap] + product.steps * step_bytes;
      for (int64_t at = product.taps[tap]; at < end;) {
        Halves sums[Rows][columns] = {};
        for (const int64_t stop = least(at + longest_run * step_bytes, end); at < stop; at += half_lanes * step_bytes) {
          __builtin_prefetch(ahead += int64_t{half_lanes} * product.ahead_step, 0, 2);
          Halves inputs[Rows];
          unroll<Rows>([&](int r) KILN_LAMBDA {
            inputs[r] = to_halves(load_as<Floats>(rows[r] + at), load_as<Floats>(rows[r] + at + sizeof(Floats)));
          });
          unroll<half_lanes>([&](auto step) KILN_LAMBDA {
            unroll<Rows * columns>([&](int i) KILN_LAMBDA {
              Halves& sum = sums[i / columns][i % columns];
              sum = fma_by_lane<decltype(step)::value>(inputs[i / columns], weights[i % columns], sum);
            });
            weights += columns;
          });
        }
        unroll<Rows * columns>([&](int i) KILN_LAMBDA {
          Floats* const pair = &totals[i / columns][i % columns * 2];
          pair[0] += low_floats(sums[i / columns][i % columns]);
          pair[1] += high_floats(sums[i / columns][i % columns]);
        });
      }
    }

    Floats all = {};
    unroll<Rows * Vectors>([&](int i) KILN_LAMBDA { all += totals[i / Vectors][i % Vectors]; });
    if (!__builtin_isfinite(all[0] + all[1] + all[2] + all[3])) {
      for (int i = 0; i < Rows * Vectors; ++i)
        totals[i / Vectors][i % Vectors] = sum_in_floats(product, rows[i / Vectors], i % Vectors);
    }
    store_tile<Rows, Vectors>(product, first_row, [&](int r, int v) KILN_LAMBDA {
      return totals[r][v] + start_of<Floats>(product, first_row + r, v);
    });
    return ahead;
  }
};

}  // namespace

extern const HalfKernels half_kernels = {.multiply = multiply<HalfTile>};

}  // namespace kiln::cpu::KILN_ISA
