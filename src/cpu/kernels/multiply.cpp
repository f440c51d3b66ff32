#include "cpu/kernels/entries.h"
#include "cpu/kernels/tile.h"

namespace kiln::cpu::KILN_ISA {
namespace {

struct FloatArithmetic {
  using Vector = Floats;
  static KILN_INLINE Floats input(const char* at, int /*vector*/) { return splat(load_as<float>(at)); }
  static KILN_INLINE Floats accumulate(Floats input, Floats weights, Floats sum) { return fma(input, weights, sum); }
  static KILN_INLINE Floats result(const Product& /*product*/, Floats sum, int /*column*/) { return sum; }
};

struct DepthwiseArithmetic : FloatArithmetic {
  static KILN_INLINE Floats input(const char* at, int vector) { return load_as<Floats>(at + vector * sizeof(Floats)); }
  static KILN_INLINE Floats result(const Product& product, Floats sum, int column) {
    return product.scale == nullptr ? sum : fma(sum, load(product.scale + column), load(product.bias + column));
  }
};

struct DotTile {
  static constexpr TileRows most_rows = {{0, 6, 0, 0, 0}};

  template <int Rows, int Vectors>
  static KILN_INLINE const char* run(const Product& product, int first_row, const char* ahead) {
    const char* rows[Rows];
    find_rows(product, first_row, rows);
    Floats results[Rows] = {};
    const auto* weights = static_cast<const Floats*>(product.weights);
    for (int filter = 0; filter < product.filters; ++filter) {
      Floats sums[Rows] = {};
      for (int tap = 0; tap < product.tap_count; ++tap) {
        const int64_t end = product.taps[tap] + product.steps * step_bytes;
        for (int64_t at = product.taps[tap]; at < end; at += sizeof(Floats), ++weights) {
          unroll<Rows>([&](int r) KILN_LAMBDA { sums[r] = fma(load_as<Floats>(rows[r] + at), *weights, sums[r]); });
        }
      }
      unroll<Rows>([&](int r) KILN_LAMBDA {
        const Floats total = across_lanes(sums[r], [](Floats a, Floats b) KILN_LAMBDA { return a + b; });
        results[r] = lane_numbers() == filter ? total : results[r];
      });
    }
    store_tile<Rows, Vectors>(product, first_row, [&](int r, int v) KILN_LAMBDA {
      return results[r] + start_of<Floats>(product, first_row + r, v);
    });
    return ahead;
  }
};

}  // namespace

void multiply_dots(const Product& product) { multiply<DotTile>(product); }
void multiply_floats(const Product& product) { multiply<PlainTile<FloatArithmetic>>(product); }
void multiply_depthwise(const Product& product) { multiply<PlainTile<DepthwiseArithmetic>>(product); }

}  // namespace kiln::cpu::KILN_ISA
