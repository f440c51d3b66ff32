#include <algorithm>

#include "cuda/tactics/wgmma_config.h"

namespace kiln::cuda {
namespace {

double real(int64_t value) { return static_cast<double>(value); }

}  // namespace

double WgmmaConfig::cost(const TileEpilogue& epilogue) const {
  const Gpu& gpu = epilogue.context.gpu;
  const CostModel& c = gpu.costs;
  const int64_t blocks = grid.column_tiles * grid.persistent_blocks * grid.split, sms = gpu.multiprocessors;
  const int64_t rounds = ceil_div(grid.tiles, grid.persistent_blocks), sm_blocks = ceil_div(blocks, sms);
  const double sm_tiles = real(ceil_div(grid.tiles * grid.column_tiles * grid.split, sms) + sm_blocks * rounds) / 2;
  const double share = real(ceil_div(feed.steps, grid.split)) / feed.steps, steps = share * feed.steps;

  // One tile's demands on each unit.
  const double mean_row_bytes = real(feed.k_bytes) / real(ceil_div(feed.k_bytes, feed.row_bytes));
  const double products = steps * feed.step_taps * mean_row_bytes / 32 * tile.all_m_tiles();
  const double rows = steps * tile.all_m_tiles() * feed.m_tile_bytes / feed.row_bytes;
  const double b_bytes = share * real(feed.column_bytes(feed.steps)) * tile.columns;
  const double copied = rows * mean_row_bytes + (memory.resident() ? 0 : b_bytes);
  const double a_reads = feed.normalizes ? 2 * c.wgmma_a_read : c.wgmma_a_read;
  const double tensor = std::max(products * tile.columns * c.wgmma_column,
                                 products * (a_reads + tile.columns / 4.0) + copied / c.shared_write_rate);
  const double a_share = grid.multicast == Multicast::a ? 0.5 : 1, b_share = grid.multicast == Multicast::b ? 0.5 : 1;
  const double fetched = a_share * rows * mean_row_bytes + (memory.resident() ? 0 : b_share * b_bytes);
  const double copies = std::max(a_share * rows * c.tma_row, fetched / c.l2_rate_per_sm);
  const double stages = steps * feed.step_taps / memory.stage_taps;
  const double per_result = c.wgmma_result * epilogue.result_work() + c.wgmma_result_byte * epilogue.result_bytes();
  const double warpgroup_epilogue =
      tile.m_tiles * (per_result * 64 * tile.columns + c.next_weight_byte * real(epilogue.weight_bytes()));

  // A block's tiles in a row, with the waits that only other blocks and consumers can hide.
  const double in_flight = std::max((memory.resident() ? memory.a_stages : memory.b_stages) - c.held_stages, 0.5);
  const double depth = in_flight / (memory.resident() ? steps : stages);
  const double refills = std::max(real(rounds) - depth, 0.0) / depth * c.tma_latency;
  constexpr double drain = 100;  // from a warpgroup's last product to its sums
  const double promotions = feed.promotes ? steps * feed.step_taps * tile.m_tiles * (drain + tile.columns / 2.0) : 0;
  const double main_loop =
      four_norm({std::max(tensor, tensor / tile.warpgroups + promotions), copies, stages * c.wgmma_stage});
  const double tail = warpgroup_epilogue * (1 + c.epilogue_contention * (tile.warpgroups - 1)) + c.wgmma_tile;
  const double waves = real(ceil_div(sm_blocks, tile.blocks_per_sm));
  const double serial =
      waves * (real(rounds - 1) * std::max(main_loop, (main_loop + tail) / tile.consumers) + main_loop);

  const double traffic = real(feed.input_bytes) + real(feed.results) * epilogue.result_bytes();
  const double read_again = c.reread_share * real(feed.input_bytes) * real(grid.column_tiles - 1);
  const double dram = (traffic * (traffic > c.l2_capacity ? 1 : c.cached_traffic_share) + read_again) / c.dram_rate;
  const double units = four_norm({tensor, copies, c.epilogue_issue_share * warpgroup_epilogue * tile.warpgroups});
  const bool is_lone = tile.consumer_threads() == 128 && tile.m_tiles > 1;
  const double busy = (is_lone ? c.lone_warpgroup : 1) * four_norm({sm_tiles * units, serial, refills * waves, dram});

  // A kernel that leaves no room makes the next one wait to load its weights.
  const double footprint = real(std::min<int64_t>(sm_blocks, tile.blocks_per_sm)) * (memory.bytes + 1024);
  const bool crowds = 2 * footprint > gpu.shared_per_multiprocessor || tile.producer_threads == 128;
  const double early_weights = memory.resident() ? real(sm_blocks) * b_bytes / c.cold_rate_per_sm : 0;
  const double start = c.wgmma_launch + (grid.multicast != Multicast::none ? c.cluster_sync : 0) +
                       (crowds ? c.crowded_launch + early_weights : c.exposed_weight_share * early_weights);
  const double exchange = grid.split > 1 ? c.cluster_sync + tile.all_m_tiles() * tile.columns * c.cluster_column : 0;
  return start + busy + waves * (tail + exchange) + (waves - 1) * 2 * c.tma_latency;
}

}  // namespace kiln::cuda
