#pragma once

// A plain stand-in for amx.h, so that any processor can test the kernels. It traps where the instructions would.

#include "cpu/simd/tile_config.h"

namespace kiln::cpu::KILN_ISA {

struct TileState {
  TileConfig config{.palette = 0};
  Ints rows[tile_registers][tile_side][tile_side / lanes] = {};
};

/// On the heap, or else every thread of the process would pay for it.
inline thread_local TileState* tile_state = nullptr;

inline void require_of_tiles(bool condition) {
  if (!condition) __builtin_trap();
}

inline void release_tiles() {
  delete tile_state;
  tile_state = nullptr;
}

inline void configure_tiles(const TileConfig& config) {
  for (int tile = 0; tile < 2 * tile_registers; ++tile) {
    const int most = tile < tile_registers ? tile_side : 0;
    require_of_tiles(config.palette == 1 && config.rows[tile] <= most && config.row_bytes[tile] <= most * step_bytes &&
                     (config.rows[tile] == 0) == (config.row_bytes[tile] == 0));
  }
  release_tiles();
  tile_state = new TileState{config};
}

inline TileState& configured_tiles(int tile) {
  require_of_tiles(tile_state != nullptr && tile_state->config.rows[tile] > 0 &&
                   tile_state->config.row_bytes[tile] % step_bytes == 0);
  return *tile_state;
}

template <int Tile>
void clear_tile() {
  __builtin_memset(configured_tiles(Tile).rows[Tile], 0, sizeof TileState::rows[Tile]);
}

template <int Tile>
void load_tile(const void* from, int64_t pitch) {
  TileState& state = configured_tiles(Tile);
  for (int row = 0; row < state.config.rows[Tile]; ++row) {
    __builtin_memcpy(state.rows[Tile][row], static_cast<const char*>(from) + row * pitch, state.config.row_bytes[Tile]);
  }
}

template <int Tile>
void stream_tile(const void* from, int64_t pitch) {
  load_tile<Tile>(from, pitch);
}

template <int Tile>
void save_tile(void* to, int64_t pitch) {
  const TileState& state = configured_tiles(Tile);
  for (int row = 0; row < state.config.rows[Tile]; ++row) {
    __builtin_memcpy(static_cast<char*>(to) + row * pitch, state.rows[Tile][row], state.config.row_bytes[Tile]);
  }
}

inline Ints tile_step(int8_t /*element*/, Ints input, Ints weights, Ints sum) {
  const auto even = [](Ints bytes) { return reinterpret_cast<Ints>(reinterpret_cast<Words>(bytes) << 8 >> 8); };
  const auto odd = [](Ints bytes) { return reinterpret_cast<Ints>(reinterpret_cast<Words>(bytes) >> 8); };
  return dot(odd(input), odd(weights), dot(even(input), even(weights), sum));
}

inline Ints tile_step(BFloatBits /*element*/, Ints input, Ints weights, Ints sum) {
  return reinterpret_cast<Ints>(
      dot(reinterpret_cast<Floats>(input), reinterpret_cast<Floats>(weights), reinterpret_cast<Floats>(sum)));
}

template <class Element>
void multiply_emulated(int sums, int left, int right) {
  TileState& state = configured_tiles(sums);
  const TileConfig& config = state.config;
  require_of_tiles(sums != left && sums != right && left != right && config.rows[sums] == config.rows[left] &&
                   config.row_bytes[sums] == config.row_bytes[right] &&
                   config.row_bytes[left] == config.rows[right] * step_bytes);
  for (int row = 0; row < config.rows[sums]; ++row) {
    for (int step = 0; step < config.rows[right]; ++step) {
      const Ints input = state.rows[left][row][step / lanes][step % lanes] + Ints{};
      unroll<tile_side / lanes>([&](int v) {
        state.rows[sums][row][v] = tile_step(Element{}, input, state.rows[right][step][v], state.rows[sums][row][v]);
      });
    }
  }
}

template <int Sums, int Left, int Right, class Element>
void multiply_tiles(Element /*element*/) {
  multiply_emulated<Element>(Sums, Left, Right);
}

}  // namespace kiln::cpu::KILN_ISA
