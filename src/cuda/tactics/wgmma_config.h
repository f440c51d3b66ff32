#pragma once

#include <string>
#include <vector>

#include "cuda/codegen/wgmma_code.h"
#include "cuda/tactics/tile_epilogue.h"

// How a matrix product is cut up for kernels/wgmma_main_loop.cuh, whatever its operands stand for. Each struct is made
// from those before it.
//
// An M tile is the 64 rows of one instruction. A consumer is the warpgroups that share a block's tile; with several,
// they take tiles in turn (ping-pong). A step is one TMA copy of a tile's left operand: `row_bytes` of K for each tap.
namespace kiln::cuda {

/// How the operands come to shared memory.
struct WgmmaFeed {
  /// `k_bytes` are cut into rows. Each row takes `steps_for_row` steps, of `taps` products each.
  WgmmaFeed(int64_t k_bytes, int64_t steps_for_row, int taps);

  int row_bytes, tail_depth, tail_row_bytes;  ///< the tail is the last, narrower, piece of K
  int steps, wide_steps, step_taps;
  int64_t k_bytes;       ///< rounded up to whole instructions
  int row_taps = 1;      ///< taps whose weights may share a stage
  int m_tile_bytes = 0;  ///< of one step
  int overread = 0;      ///< bytes past the last stage that an instruction may read
  int64_t m_tiles = 0;
  int64_t input_bytes = 0, results = 0;  ///< of the whole product
  bool normalizes = false;               ///< see kernels/row_deviations.cuh
  bool promotes = false;                 ///< whether each row's sums are added up outside the tensor cores
  bool has_weights = true;               ///< whether all tiles of the same columns have the same right operand

  /// The bytes of one column of the right operand in the first `count` steps.
  int64_t column_bytes(int count) const;
};

/// A block's warps and registers.
struct WgmmaTile {
  int consumers, warpgroups, m_tiles;  ///< warpgroups of a consumer, and M tiles of a warpgroup
  int blocks_per_sm;
  int columns = 0;
  int producer_threads = 64;
  bool fetches_early = false;  ///< whether the epilogue's operands are loaded ahead of the products
  int spans_ahead = 0;         ///< if not 0, only those of so many spans of 32 columns are

  int all_m_tiles() const { return warpgroups * m_tiles; }
  int consumer_threads() const { return consumers * warpgroups * 128; }
};

/// The operand that a cluster of two blocks has in common. TMA copies it to both at once, which spares the L2 cache.
enum class Multicast : uint8_t { none, a, b };

struct WgmmaGrid {
  int split;  ///< blocks of a cluster that share a tile's steps (split-K)
  Multicast multicast;
  int64_t tiles, column_tiles;
  int64_t persistent_blocks;  ///< that share the tiles of the same columns

  /// A number for the kind of cluster.
  int cluster() const { return split + 8 * static_cast<int>(multicast); }
};

/// A block's shared memory.
struct WgmmaMemory {
  int a_stages = 0, b_stages = 0;  ///< without stages, the block's right operand stays resident
  int stage_taps = 1;
  int b_at = 0, table_at = 0, staging_at = 0, inbox_at = 0, barriers_at = 0, bytes = 0;

  bool resident() const { return b_stages == 0; }
};

struct WgmmaConfig {
  WgmmaFeed feed;
  WgmmaTile tile;
  WgmmaGrid grid;
  WgmmaMemory memory;

  /// `feed_name` tells the feeds of one step apart.
  std::string name(std::string_view feed_name) const;
  /// Roughly the cycles that it takes.
  double cost(const TileEpilogue& epilogue) const;
  /// Adds what the main loop needs, and returns the launch's shape.
  LaunchShape add_to(KernelBuilder& kernel, const WgmmaOperands& operands) const;
};

/// Every configuration that fits the epilogue and the GPU.
std::vector<WgmmaConfig> wgmma_configs(const WgmmaFeed& feed, const TileEpilogue& epilogue);

}  // namespace kiln::cuda
