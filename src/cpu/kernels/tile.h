#pragma once

// The register tile of every convolution and matrix product. An Arithmetic gives its types and three steps:
// `input` reads a row's factor, `accumulate` multiplies and adds, and `result` turns a sum into floats, or keeps it
// whole.

#include <type_traits>

#include "cpu/simd/vec.h"

namespace kiln::cpu::KILN_ISA {

/// A tile leaves registers for a row of weights, an input and a spare, and has no more rows than there are registers
/// for their addresses.
constexpr TileRows tile_rows = registers == 32 ? TileRows{{0, 8, 8, 8, 6}} : TileRows{{0, 8, 6, 0, 0}};

/// Where each of a tile's rows of input starts.
template <int Rows>
KILN_INLINE void find_rows(const Product& product, int first_row, const char* (&rows)[Rows]) {
  unroll<Rows>([&](int r)
                   KILN_LAMBDA { rows[r] = static_cast<const char*>(product.input) + product.rows[first_row + r]; });
}

/// What a vector of sums starts from, where the product has a start.
template <class Vector>
KILN_INLINE Vector start_of(const Product& product, int row, int vector) {
  return load_as<Vector>(static_cast<const float*>(product.start) + row * product.start_pitch + vector * lanes);
}

/// Stores what `result(row, vector)` gives.
template <int Rows, int Vectors, class Result>
KILN_INLINE void store_tile(const Product& product, int first_row, const Result& result) {
  float* const results = product.sums + (product.finishing == nullptr ? first_row * product.pitch : 0);
  const Floats least = splat(product.least);
  unroll<Rows>([&](int r) KILN_LAMBDA {
    unroll<Vectors>([&](int v) KILN_LAMBDA {
      auto value = result(r, v);
      if constexpr (std::is_same_v<decltype(value), Floats>) value = max(least, value);
      store(results + r * product.pitch + v * lanes, reinterpret_cast<Floats>(value));
    });
  });
}

template <class Arithmetic>
struct PlainTile {
  static constexpr TileRows most_rows = tile_rows;

  /// Returns how far it has prefetched.
  template <int Rows, int Vectors>
  static KILN_INLINE const char* run(const Product& product, int first_row, const char* ahead) {
    using Vector = typename Arithmetic::Vector;
    const char* rows[Rows];
    find_rows(product, first_row, rows);
    Vector sums[Rows][Vectors] = {};
    if (product.start != nullptr) {
      unroll<Rows>([&](int r) KILN_LAMBDA {
        unroll<Vectors>([&](int v) KILN_LAMBDA { sums[r][v] = start_of<Vector>(product, first_row + r, v); });
      });
    }

    const auto* weights = static_cast<const Vector*>(product.weights);
    const int64_t ahead_step = product.ahead_step;
    const int32_t* tap = product.taps;
    do {
      int64_t at = *tap;
      const int64_t end = at + product.steps * step_bytes;
      do {
        if constexpr (Vectors > 1) __builtin_prefetch(ahead += ahead_step, 0, 2);
        Vector column[Vectors];
        unroll<Vectors>([&](int v) KILN_LAMBDA { column[v] = weights[v]; });
        unroll<Rows>([&](int r) KILN_LAMBDA {
          unroll<Vectors>([&](int v) KILN_LAMBDA {
            sums[r][v] = Arithmetic::accumulate(Arithmetic::input(rows[r] + at, v), column[v], sums[r][v]);
          });
        });
        weights += Vectors;
        at += step_bytes;
      } while (at != end);
    } while (++tap != product.taps + product.tap_count);

    store_tile<Rows, Vectors>(product, first_row, [&](int r, int v) KILN_LAMBDA {
      return Arithmetic::result(product, sums[r][v], v * lanes);
    });
    return ahead;
  }
};

/// Takes the rows in as few tiles as possible, of sizes that differ by one at most: a low tile would wait for its sums.
template <class Tile, int Rows, int Vectors>
__attribute__((noinline)) void multiply_rows(const Product& __restrict product, int row, int tiles, const char* ahead) {
  for (; tiles > 0 && product.row_count - row > tiles * (Rows - 1); row += Rows, --tiles) {
    ahead = Tile::template run<Rows, Vectors>(product, row, ahead);
    if (Finishing* finishing = product.finishing) {
      FinishBlock& block = finishing->block;
      block.pixels = Rows;
      finishing->finish(*finishing->post_ops, block);
      block.target += Rows * block.target_pitch;
      block.residual += Rows * block.residual_pitch;
    }
  }
  if constexpr (Rows > 1) {
    if (tiles > 0) multiply_rows<Tile, Rows - 1, Vectors>(product, row, tiles, ahead);
  }
}

template <class Tile>
void multiply(const Product& product) {
  unroll<max_panel_vectors + 1>([&](auto vectors) KILN_LAMBDA {
    constexpr int rows = Tile::most_rows.by_vectors[vectors.value];
    if constexpr (rows > 0) {
      if (product.vectors != vectors) return;
      multiply_rows<Tile, rows, vectors.value>(product, 0, (product.row_count + rows - 1) / rows, product.ahead);
    }
  });
}

}  // namespace kiln::cpu::KILN_ISA
