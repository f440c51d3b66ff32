#pragma once

#include "cpu/simd/vec.h"

namespace kiln::cpu::KILN_ISA {

constexpr int tile_registers = 8;

/// What AMX's LDTILECFG reads.
struct alignas(64) TileConfig {
  uint8_t palette = 1, start_row = 0;
  uint8_t reserved[14] = {};
  uint16_t row_bytes[16] = {};
  uint8_t rows[16] = {};
};
static_assert(sizeof(TileConfig) == 64);

}  // namespace kiln::cpu::KILN_ISA
