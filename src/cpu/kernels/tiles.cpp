// Products in AMX's tile registers: four hold the sums, two the input and two the weights.

#include <type_traits>

#if defined(KILN_PORTABLE)
#include "cpu/simd/amx_emulated.h"
#else
#include "cpu/simd/amx.h"
#endif

namespace kiln::cpu::KILN_ISA {
namespace {

constexpr int first_input = 4, first_weights = 6;
constexpr int64_t tile_row_bytes = tile_side * step_bytes;

void configure(int steps) {
  TileConfig config;
  for (int tile = 0; tile < tile_registers; ++tile) {
    config.rows[tile] = static_cast<uint8_t>(tile < first_weights ? tile_side : steps);
    const bool is_input = tile >= first_input && tile < first_weights;
    config.row_bytes[tile] = static_cast<uint16_t>(is_input ? steps * step_bytes : tile_row_bytes);
  }
  configure_tiles(config);
}

void release() { release_tiles(); }

/// Spreads the prefetches evenly over a product, since many at once would hold up its own loads.
class Prefetcher {
 public:
  KILN_INLINE Prefetcher(const Ahead& ahead, int turns) : ahead_(ahead), turns_(turns) {}

  KILN_INLINE void take_turn() {
    for (credit_ += ahead_.rows; credit_ > 0; credit_ -= turns_, ahead_.start += ahead_.pitch) {
      for (int64_t at = 0; at < ahead_.bytes; at += tile_row_bytes) __builtin_prefetch(ahead_.start + at, 0, 2);
    }
  }

 private:
  Ahead ahead_;
  int64_t turns_, credit_ = 0;
};

template <class Element, int RowTiles, int ColumnTiles>
void multiply_block(const TileProduct& __restrict product) {
  const auto for_each_sum = [](const auto& visit) KILN_LAMBDA {
    unroll<RowTiles>([&](auto row)
                         KILN_LAMBDA { unroll<ColumnTiles>([&](auto column) KILN_LAMBDA { visit(row, column); }); });
  };
  for_each_sum([&](auto row, auto column) KILN_LAMBDA {
    constexpr int tile = 2 * decltype(row)::value + decltype(column)::value;
    if constexpr (std::is_same_v<Element, int8_t>) {
      clear_tile<tile>();
    } else {
      load_tile<tile>(product.bias + column * tile_side, 0);
    }
  });

  const int turns = product.depth_tiles;
  Prefetcher prefetchers[] = {{product.ahead[0], turns}, {product.ahead[1], turns}, {product.ahead[2], turns}};
  constexpr int64_t weights_pitch = ColumnTiles * tile_row_bytes;
  const int64_t input_pitch = product.input_pitch, weights_step = product.steps * weights_pitch;
  const char* weights = product.weights;
  for (int turn = 0; turn < turns; ++turn, weights += weights_step) {
    const char* input = product.input + product.offsets[turn];
    // A tile register has no spare to be renamed to, so each is loaded as late as can be.
    for_each_sum([&](auto row, auto column) KILN_LAMBDA {
      constexpr int r = decltype(row)::value, c = decltype(column)::value;
      if constexpr (c == 0) load_tile<first_input + r>(input + input_pitch * r * tile_side, input_pitch);
      if constexpr (r == 0) stream_tile<first_weights + c>(weights + c * tile_row_bytes, weights_pitch);
      multiply_tiles<2 * r + c, first_input + r, first_weights + c>(Element{});
    });
    unroll<3>([&](int i) KILN_LAMBDA { prefetchers[i].take_turn(); });
  }

  const int64_t pitch = product.pitch;
  for_each_sum([&](auto row, auto column) KILN_LAMBDA {
    save_tile<2 * decltype(row)::value + decltype(column)::value>(product.sums + (row * pitch + column) * tile_side,
                                                                  pitch * step_bytes);
  });
}

void scale_sums(const IntegerSums& __restrict block) {
  for (int64_t column = 0; column < block.columns; column += lanes) {
    const Ints start = load_as<Ints>(block.start + column);
    const Floats scale = load(block.scale + column), bias = load(block.bias + column);
    float* sums = block.sums + column;
#pragma GCC unroll 4
    for (int64_t row = 0; row < block.rows; ++row, sums += block.pitch) {
      store(sums, fma(to_floats(load_as<Ints>(sums) + start), scale, bias));
    }
  }
}

template <class Element>
void multiply_in_tiles(const TileProduct& product) {
  if (product.row_tiles == 2) {
    return product.column_tiles == 2 ? multiply_block<Element, 2, 2>(product) : multiply_block<Element, 2, 1>(product);
  }
  product.column_tiles == 2 ? multiply_block<Element, 1, 2>(product) : multiply_block<Element, 1, 1>(product);
}

}  // namespace

extern const TileKernels tile_kernels = {.configure = configure,
                                         .multiply_int8 = multiply_in_tiles<int8_t>,
                                         .scale_sums = scale_sums,
                                         .multiply_bfloat16 = multiply_in_tiles<BFloatBits>,
                                         .release = release};

}  // namespace kiln::cpu::KILN_ISA
