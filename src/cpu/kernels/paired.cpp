// Products that keep the adders busy too, for processors whose adders stand apart from their multiply-add units.
//
// By Winograd's identity of 1968, a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1. The last two terms belong to a
// row or to a column alone, and are summed beforehand. Of every three steps two are paired so and one is plain, which
// takes two additions and two multiply-adds in place of three multiply-adds.
//
// The sums would lose the digits of whichever factor is much the smaller. So each place of the depth is scaled by the
// size of its weights, and then every row and every column to a largest element of 1.

#include "cpu/kernels/tile.h"
#include "cpu/simd/math.h"

namespace kiln::cpu::KILN_ISA {
namespace {

constexpr int triple = 3;
constexpr auto sum_of_two = [](Floats a, Floats b) KILN_LAMBDA { return a + b; };

/// The scale of a row or a column, such that it and its inverse are normal numbers.
KILN_INLINE Floats invertible(Floats largest) { return clamp(largest, 0x1p-120F, 0x1p120F); }

/// Combines the lanes of each of the rows, and gives row i's result in lane i.
template <class Combine>
KILN_INLINE Floats fold_rows(Floats (&rows)[lanes], const Combine& combine) {
  unroll<__builtin_ctz(lanes)>([&](auto level) KILN_LAMBDA {
    constexpr int half = lanes / 2 >> decltype(level)::value;
    unroll<half>([&](int i) KILN_LAMBDA {
      rows[i] = combine(zip_low(rows[i], rows[i + half]), zip_high(rows[i], rows[i + half]));
    });
  });
  return rows[0];
}

KILN_INLINE Floats largest_in_row(const float* from, const float* factors, int64_t depth) {
  const auto magnitude = [&](int64_t at, int count)
                             KILN_LAMBDA { return abs(load(from + at, count) * load(factors + at)); };
  Floats largest = {};
  int64_t at = 0;
  for (; at + 2 * lanes <= depth; at += 2 * lanes) {
    largest = max(largest, max(magnitude(at, lanes), magnitude(at + lanes, lanes)));
  }
  for (; at < depth; at += lanes) largest = max(largest, magnitude(at, lanes_for(depth - at)));
  return largest;
}

/// For each lane of `next`, the element before it.
KILN_INLINE Ints predecessors(Floats last, Floats next) {
  const auto a = reinterpret_cast<Ints>(last), b = reinterpret_cast<Ints>(next);
#if defined(__AVX512F__)
  return ints(_mm512_alignr_epi32(raw(b), raw(a), lanes - 1));
#else
  return reinterpret_cast<Ints>(_mm256_alignr_epi8(raw(b), _mm256_permute2x128_si256(raw(a), raw(b), 0x21), 12));
#endif
}

/// Returns the products of the scaled row's pairs.
KILN_INLINE Floats scale_row(const float* from, const float* factors, float* to, int64_t depth, Floats scale) {
  const int64_t paired = depth / triple * triple;
  Floats sums[triple] = {}, last = {};
  const auto take = [&](int64_t at, auto phase, int count, Ints is_paired) KILN_LAMBDA {
    Ints ends_pair = {};
    unroll<lanes>([&](int i) KILN_LAMBDA { ends_pair[i] = (i + phase * lanes) % triple == 1 ? -1 : 0; });
    const Floats x = load(from + at, count) * load(factors + at) * scale;
    store(to + at, x);
    sums[phase] = fma(x, reinterpret_cast<Floats>(predecessors(last, x) & ends_pair & is_paired), sums[phase]);
    last = x;
  };
  int64_t at = 0;
  for (; at + triple * lanes <= paired; at += triple * lanes) {
    unroll<triple>([&](auto phase) KILN_LAMBDA { take(at + phase * lanes, phase, lanes, ~Ints{}); });
  }
  unroll<triple>([&](auto phase) KILN_LAMBDA {
    if (at < depth) take(at, phase, lanes_for(depth - at), lane_numbers() < static_cast<int32_t>(paired - at));
    at += lanes;
  });
  return sums[0] + sums[1] + sums[2];
}

/// A row's terms are its scale, and minus the sum of its pairs' products.
void balance_rows(const BalancedRows& given) {
  const BalancedRows block = given;
  for (int64_t first = 0; first < block.rows; first += lanes) {
    const int count = lanes_for(block.rows - first);
    const auto from = [&](int r) KILN_LAMBDA { return block.from + (first + r) * block.from_pitch; };
    Floats parts[lanes];
    for (int r = 0; r < lanes; ++r)
      parts[r] = r < count ? largest_in_row(from(r), block.factors, block.depth) : Floats{};
    const Floats largest = fold_rows(parts, [](Floats a, Floats b) KILN_LAMBDA { return max(a, b); });
    const Floats inverse = 1 / invertible(largest);
    float inverses[lanes];
    store(inverses, inverse);
    for (int r = 0; r < count; ++r) {
      parts[r] =
          scale_row(from(r), block.factors, block.to + (first + r) * block.to_pitch, block.depth, splat(inverses[r]));
    }
    const Floats start = -fold_rows(parts, sum_of_two);
    const Floats scale = largest == 0 ? Floats{} : invertible(largest);  // so that zeros give exactly 0
    store(block.terms + 2 * first, zip_low(scale, start));
    store(block.terms + 2 * first + lanes, zip_high(scale, start));
  }
}

/// A column's terms are as a row's.
void balance_weights(float* panel, int64_t depth, int64_t width, const float* factors) {
  for (float* column = panel; column < panel + width; column += lanes) {
    const auto at = [&](int64_t step) KILN_LAMBDA { return column + step * width; };
    Floats largest = {};
    for (int64_t step = 0; step < depth; ++step) {
      store(at(step), load(at(step)) * (1 / factors[step]));
      largest = max(largest, abs(load(at(step))));
    }
    const Floats inverse = 1 / invertible(largest);
    for (int64_t step = 0; step < depth; ++step) store(at(step), load(at(step)) * inverse);
    Floats start = {};
    for (int64_t step = 0; step + triple <= depth; step += triple) {
      start = fma(-load(at(step)), load(at(step + 1)), start);
    }
    store(at(depth), largest == 0 ? Floats{} : invertible(largest));
    store(at(depth + 1), start);
  }
}

void add_to_factors(const float* panel, int64_t depth, int64_t width, int64_t count, float* factors) {
  const auto magnitude = [&](int64_t step, int64_t column) KILN_LAMBDA {
    const Floats x = abs(load(panel + step * width + column, lanes_for(count - column)));
    return x < infinity ? x : Floats{};  // or else one column would spoil all
  };
  Floats inverses[max_panel_vectors] = {};
  for (int64_t column = 0; column < count; column += lanes) {
    Floats largest = {};
    for (int64_t step = 0; step < depth; ++step) largest = max(largest, magnitude(step, column));
    inverses[column / lanes] = 1 / invertible(largest);
  }
  for (int64_t first = 0; first < depth; first += lanes) {
    Floats shares[lanes];
    for (int i = 0; i < lanes; ++i) {
      shares[i] = Floats{};
      for (int64_t column = 0; column < count && first + i < depth; column += lanes) {
        shares[i] = fma(magnitude(first + i, column), inverses[column / lanes], shares[i]);
      }
    }
    const int steps = lanes_for(depth - first);
    store(factors + first, load(factors + first, steps) + fold_rows(shares, sum_of_two), steps);
  }
}

struct PairedTile {
  static constexpr TileRows most_rows = registers == 32 ? tile_rows : TileRows{{0, 6, 4, 0, 0}};

  template <int Rows, int Vectors>
  static KILN_INLINE void take_step(const char* const (&rows)[Rows], int64_t at, const Floats* weights,
                                    Floats (&sums)[Rows][Vectors]) {
    unroll<Rows>([&](int r) KILN_LAMBDA {
      const Floats input = splat(load_as<float>(rows[r] + at));
      unroll<Vectors>([&](int v) KILN_LAMBDA { sums[r][v] = fma(input, weights[v], sums[r][v]); });
    });
  }

  template <int Rows, int Vectors>
  static KILN_INLINE void take_triple(const char* const (&rows)[Rows], int64_t at, const Floats* weights,
                                      Floats (&sums)[Rows][Vectors]) {
#if defined(__AVX512F__)
    // A broadcast of its own would take a turn in the arithmetic units, and the compiler would share it between uses.
    unroll<Vectors>([&](int v) KILN_LAMBDA {
      const Floats b0 = weights[v], b1 = weights[Vectors + v], b2 = weights[2 * Vectors + v];
      unroll<Rows>([&](int r) KILN_LAMBDA {
        Floats first, second;
        asm volatile(
            "vaddps (%[row],%[at])%{1to16%}, %[b1], %[first]\n\t"
            "vaddps 4(%[row],%[at])%{1to16%}, %[b0], %[second]\n\t"
            "vfmadd231ps 8(%[row],%[at])%{1to16%}, %[b2], %[sum]\n\t"
            "vfmadd231ps %[first], %[second], %[sum]"
            : [sum] "+v"(sums[r][v]), [first] "=&v"(first), [second] "=&v"(second)
            : [row] "r"(rows[r]), [at] "r"(at), [b0] "v"(b0), [b1] "v"(b1), [b2] "v"(b2));
      });
    });
#else
    Floats b0[Vectors], b1[Vectors];
    unroll<Vectors>([&](int v) KILN_LAMBDA {
      b0[v] = weights[v];
      b1[v] = weights[Vectors + v];
    });
    unroll<Rows>([&](int r) KILN_LAMBDA {
      const Floats a0 = splat(load_as<float>(rows[r] + at)), a1 = splat(load_as<float>(rows[r] + at + step_bytes));
      unroll<Vectors>([&](int v) KILN_LAMBDA { sums[r][v] = fma(a0 + b1[v], a1 + b0[v], sums[r][v]); });
    });
    take_step(rows, at + 2 * step_bytes, weights + 2 * Vectors, sums);
#endif
  }

  template <int Rows, int Vectors>
  static KILN_INLINE void store_unscaled(const Product& product, int first_row, const Floats (&sums)[Rows][Vectors]) {
    const Floats* column_scales = static_cast<const Floats*>(product.weights) + int64_t{product.steps} * Vectors;
    const float* row_terms = product.row_terms + 2 * int64_t{first_row};
    store_tile<Rows, Vectors>(product, first_row, [&](int r, int v) KILN_LAMBDA {
      const Floats start = product.start != nullptr ? start_of<Floats>(product, first_row + r, v) : Floats{};
      return fma(sums[r][v] * row_terms[2 * r], column_scales[v], start);
    });
  }

  /// For a tile with an infinite input, which the identity would turn into NaN.
  template <int Rows, int Vectors>
  __attribute__((noinline, cold)) static void run_unpaired(const Product& product, int first_row) {
    const char* rows[Rows];
    find_rows(product, first_row, rows);
    const auto* weights = static_cast<const Floats*>(product.weights);
    Floats sums[Rows][Vectors] = {};
    for (int64_t step = 0; step < product.steps; ++step)
      take_step(rows, step * step_bytes, weights + step * Vectors, sums);
    store_unscaled(product, first_row, sums);
  }

  template <int Rows, int Vectors>
  static KILN_INLINE const char* run(const Product& product, int first_row, const char* ahead) {
    const float* row_terms = product.row_terms + 2 * int64_t{first_row};
    float all_pairs = 0;
    unroll<Rows>([&](int r) KILN_LAMBDA { all_pairs += row_terms[2 * r + 1]; });
    if (!__builtin_isfinite(all_pairs)) {
      run_unpaired<Rows, Vectors>(product, first_row);
      return ahead;
    }

    const char* rows[Rows];
    find_rows(product, first_row, rows);
    const auto* weights = static_cast<const Floats*>(product.weights);
    const Floats* column_terms = weights + int64_t{product.steps} * Vectors;
    Floats sums[Rows][Vectors];
    unroll<Rows>([&](int r) KILN_LAMBDA {
      unroll<Vectors>([&](int v) KILN_LAMBDA { sums[r][v] = column_terms[Vectors + v] + row_terms[2 * r + 1]; });
    });

    // Each tile takes a line of the next weights for each of its triples, until it has all of them.
    constexpr int64_t line = 64;
    constexpr int tiles_with_weights = triple * Vectors * sizeof(Floats) / line;
    const int64_t triples = product.steps / triple;
    const char* next_weights = static_cast<const char*>(product.weights);
    if (product.next_weights != nullptr && first_row / Rows < tiles_with_weights) {
      next_weights = product.next_weights + first_row / Rows * triples * line;
    }
    constexpr int fetches = registers == 32 ? triple : 1;  // narrow vectors leave no time for more
    const int64_t ahead_step = product.ahead_step * triple / fetches;
    const int64_t end = triples * triple * step_bytes;
    int64_t at = 0;
    for (; at != end; at += triple * step_bytes, weights += triple * Vectors) {
      unroll<fetches>([&](int) KILN_LAMBDA { __builtin_prefetch(ahead += ahead_step, 0, 2); });
      __builtin_prefetch(next_weights += line, 0, 2);
      take_triple(rows, at, weights, sums);
    }
    for (; weights != column_terms; at += step_bytes, weights += Vectors) take_step(rows, at, weights, sums);

    store_unscaled(product, first_row, sums);
    return ahead;
  }
};

}  // namespace

extern const PairedKernels paired_kernels = {.tile_rows = PairedTile::most_rows,
                                             .balance_rows = balance_rows,
                                             .balance_weights = balance_weights,
                                             .add_to_factors = add_to_factors,
                                             .multiply = multiply<PairedTile>};

}  // namespace kiln::cpu::KILN_ISA
