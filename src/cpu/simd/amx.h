#pragma once

// AMX's tile instructions. They are assembly, since GCC's intrinsics do not say which memory they touch.

#include "cpu/simd/tile_config.h"

namespace kiln::cpu::KILN_ISA {

KILN_INLINE void configure_tiles(const TileConfig& config) { asm volatile("ldtilecfg %0" : : "m"(config)); }
KILN_INLINE void release_tiles() { asm volatile("tilerelease"); }

template <int Tile>
KILN_INLINE void clear_tile() {
  asm volatile("tilezero %%tmm%c0" : : "n"(Tile));
}

template <int Tile>
KILN_INLINE void load_tile(const void* from, int64_t pitch) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(pitch), "n"(Tile) : "memory");
}

/// For data that should not push other data out of the first-level cache.
template <int Tile>
KILN_INLINE void stream_tile(const void* from, int64_t pitch) {
  asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(pitch), "n"(Tile) : "memory");
}

template <int Tile>
KILN_INLINE void save_tile(void* to, int64_t pitch) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(pitch), "n"(Tile) : "memory");
}

template <int Sums, int Left, int Right>
KILN_INLINE void multiply_tiles(int8_t /*element*/) {
  asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "n"(Sums), "n"(Left), "n"(Right));
}

template <int Sums, int Left, int Right>
KILN_INLINE void multiply_tiles(BFloatBits /*element*/) {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "n"(Sums), "n"(Left), "n"(Right));
}

}  // namespace kiln::cpu::KILN_ISA
