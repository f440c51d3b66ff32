#include "cuda/tactics/wgmma_config.h"

#include <algorithm>
#include <bit>

#include "base/error.h"

namespace kiln::cuda {
namespace {

constexpr WgmmaTile warp_layouts[] = {{1, 1, 1, 1}, {1, 1, 1, 2}, {1, 1, 1, 4}, {1, 1, 2, 1}, {1, 1, 2, 2},
                                      {1, 1, 2, 3}, {1, 2, 1, 1}, {1, 2, 1, 2}, {1, 2, 2, 1}, {1, 2, 2, 2},
                                      {2, 1, 1, 1}, {2, 1, 1, 2}, {2, 1, 2, 1}, {2, 1, 2, 2}, {2, 1, 4, 1},
                                      {3, 1, 1, 1}, {3, 1, 2, 1}, {1, 3, 1, 1}};

int swizzle_width(int64_t bytes) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(bytes, 32, 128)));
}

std::optional<WgmmaTile> fit_registers(const WgmmaFeed& feed, WgmmaTile tile, int columns,
                                       const TileEpilogue& epilogue) {
  tile.columns = columns;
  const int accumulators = tile.m_tiles * columns / 2, partial = feed.promotes ? columns / 2 : 0;
  const int warps_per_scheduler = (tile.blocks_per_sm * (tile.consumer_threads() / 32 + 2) + 3) / 4;
  int registers = std::min(512 / warps_per_scheduler / 8 * 8, 255);
  if (tile.consumer_threads() == 256 && tile.blocks_per_sm == 1 && accumulators + partial > 80) {
    tile.producer_threads = 128;  // a whole warpgroup can hand its registers over, by setmaxnreg
    registers = 232;
  } else if (tile.consumer_threads() == 384 && accumulators + partial > 64) {
    tile.producer_threads = 128;
    registers = 160;
  }
  const int others = epilogue.registers(columns);
  const double operands = epilogue.operand_registers() * columns / 2;
  constexpr int main_loop_registers = 32;
  if (feed.promotes && accumulators + partial + main_loop_registers > registers) return std::nullopt;
  tile.fetches_early = accumulators + partial + others + (operands + 6) * tile.m_tiles <= registers;
  if (accumulators > 128 || (feed.normalizes && accumulators + others + 4 * tile.m_tiles + 8 > registers))
    return std::nullopt;
  if (!tile.fetches_early && operands > 0 && accumulators >= 96 && epilogue.stores_packs_alone()) {
    const double spare = 1.0 * (registers - accumulators - partial - others) / tile.m_tiles - 6;
    tile.spans_ahead = std::max(static_cast<int>(spare / (16 * epilogue.operand_registers())), 0);
    tile.fetches_early = tile.spans_ahead > 0;
  }
  if (!tile.fetches_early && accumulators + others + operands > registers) return std::nullopt;
  return tile;
}

std::optional<WgmmaGrid> fit_grid(const WgmmaFeed& feed, const WgmmaTile& tile, int split, Multicast multicast,
                                  const TileEpilogue& epilogue) {
  const Gpu& gpu = epilogue.context.gpu;
  const bool may_split =
      tile.consumers == 1 && !feed.normalizes && epilogue.weight_bytes() == 0 && gpu.has(Feature::st_async);
  if (split > feed.steps || (split > 1 && !may_split)) return std::nullopt;
  WgmmaGrid grid{split, multicast, ceil_div(feed.m_tiles, tile.all_m_tiles()), epilogue.column_tiles(tile.columns)};
  const int64_t places = int64_t{gpu.multiprocessors} * tile.blocks_per_sm;
  grid.persistent_blocks = split > 1 ? grid.tiles : std::clamp<int64_t>(places / grid.column_tiles, 1, grid.tiles);
  if (multicast != Multicast::none) {
    constexpr int64_t least_products = 4096;  // of one column, below which a cluster's start costs more than it saves
    const int64_t products =
        ceil_div(grid.tiles, grid.persistent_blocks) * feed.steps * feed.step_taps * tile.all_m_tiles() * tile.columns;
    const bool may_pay = tile.blocks_per_sm == 1 && tile.columns >= 96 && tile.consumer_threads() > 128 &&
                         (products >= least_products || epilogue.context.dynamic);
    if (!may_pay || split > 1 || !feed.has_weights || (multicast == Multicast::a && grid.column_tiles % 2 != 0))
      return std::nullopt;
  }
  if (multicast == Multicast::b) {  // both blocks take as many tiles
    grid.tiles = round_up(grid.tiles, 2);
    grid.persistent_blocks = 2 * std::clamp<int64_t>(places / grid.column_tiles / 2, 1, grid.tiles / 2);
  }
  if (grid.persistent_blocks > 65535 || feed.m_tiles >= (1 << 24)) return std::nullopt;
  return grid;
}

std::optional<WgmmaMemory> fit_memory(const WgmmaFeed& feed, const WgmmaTile& tile, const WgmmaGrid& grid,
                                      bool resident, const TileEpilogue& epilogue) {
  constexpr int reserved_by_driver = 1024, barrier_bytes = 512, most_stages = 12, most_b_stages = 18;
  const Gpu& gpu = epilogue.context.gpu;
  const int a_stage_bytes = tile.all_m_tiles() * feed.m_tile_bytes;
  const int table = epilogue.table_bytes(tile.columns),
            staging = epilogue.staging_bytes() * tile.consumer_threads() / 32;
  const int inbox = tile.all_m_tiles() * 64 * tile.columns * 4 / grid.split * (grid.split - 1);
  const int room =
      std::min(gpu.shared_per_block, gpu.shared_per_multiprocessor / tile.blocks_per_sm - reserved_by_driver) - table -
      staging - inbox - barrier_bytes - feed.overread;

  // Stages that would never be filled are left to the next kernel.
  const int block_steps = static_cast<int>(ceil_div(feed.steps, grid.split));
  const int64_t rounds = grid.split > 1             ? 1
                         : epilogue.context.dynamic ? most_stages
                                                    : ceil_div(grid.tiles, grid.persistent_blocks);
  const int useful = static_cast<int>(std::min<int64_t>(rounds * block_steps, most_stages));
  WgmmaMemory memory;
  int64_t b_bytes = 0;
  if (resident) {
    if (!feed.has_weights || grid.multicast == Multicast::b) return std::nullopt;
    memory.stage_taps = feed.step_taps;
    b_bytes = feed.column_bytes(block_steps) * tile.columns;
    if (b_bytes > room) return std::nullopt;
    memory.a_stages = std::min(static_cast<int>(room - b_bytes) / a_stage_bytes, useful);
  } else {
    const int tap_bytes = tile.columns * feed.row_bytes;
    memory.stage_taps = 5 * feed.row_taps * tap_bytes <= room - 2 * a_stage_bytes ? feed.row_taps : 1;
    const int stage_bytes = memory.stage_taps * tap_bytes, step_stages = feed.step_taps / memory.stage_taps;
    memory.a_stages = std::min(std::max(room / (a_stage_bytes + step_stages * stage_bytes), 2), useful);
    memory.b_stages =
        std::min({(room - memory.a_stages * a_stage_bytes) / stage_bytes, useful * step_stages, most_b_stages});
    if (memory.b_stages < 3) return std::nullopt;
    b_bytes = int64_t{memory.b_stages} * stage_bytes;
  }
  if (memory.a_stages < std::min(useful, 2)) return std::nullopt;

  // The right operand comes second, since the left may be read past its last stage.
  memory.b_at = static_cast<int>(round_up(int64_t{memory.a_stages} * a_stage_bytes, 1024));
  memory.table_at = memory.b_at + static_cast<int>(b_bytes);
  memory.staging_at = memory.table_at + table;
  memory.inbox_at = memory.staging_at + staging;
  memory.barriers_at = memory.inbox_at + inbox;
  memory.bytes = memory.barriers_at + barrier_bytes;
  return memory;
}

}  // namespace

WgmmaFeed::WgmmaFeed(int64_t bytes, int64_t steps_for_row, int taps) : step_taps(taps), k_bytes(round_up(bytes, 32)) {
  row_bytes = swizzle_width(k_bytes);
  tail_depth = static_cast<int>(k_bytes % row_bytes);
  tail_row_bytes = swizzle_width(tail_depth);
  wide_steps = static_cast<int>(k_bytes / row_bytes * steps_for_row);
  steps = static_cast<int>(ceil_div(k_bytes, row_bytes) * steps_for_row);
  m_tile_bytes = 64 * row_bytes;
}

int64_t WgmmaFeed::column_bytes(int count) const {
  return int64_t{step_taps} *
         (std::min(count, wide_steps) * row_bytes + std::max(count - wide_steps, 0) * tail_row_bytes);
}

std::string WgmmaConfig::name(std::string_view feed_name) const {
  std::string text = fmt::format("wgmma {}x{}x{} consumers={} blocks={}{}", tile.warpgroups, tile.m_tiles * 64,
                                 tile.columns, tile.consumers, tile.blocks_per_sm, feed_name);
  if (grid.split > 1) text += fmt::format(" split={}", grid.split);
  if (grid.multicast != Multicast::none) text += grid.multicast == Multicast::a ? " multicast=a" : " multicast=b";
  return memory.resident() ? text + " resident" : text;
}

LaunchShape WgmmaConfig::add_to(KernelBuilder& kernel, const WgmmaOperands& operands) const {
  kernel.constants({{"ROW_BYTES", feed.row_bytes},
                    {"TAIL_ROW_BYTES", feed.tail_row_bytes},
                    {"TAIL_DEPTH", feed.tail_depth},
                    {"STEPS", feed.steps},
                    {"WIDE_STEPS", feed.wide_steps},
                    {"STEP_TAPS", feed.step_taps},
                    {"M_TILE_BYTES", feed.m_tile_bytes},
                    {"CONSUMERS", tile.consumers},
                    {"WARPGROUPS_EACH", tile.warpgroups},
                    {"M_TILES", tile.m_tiles},
                    {"BLOCKS_PER_SM", tile.blocks_per_sm},
                    {"PRODUCER_THREADS", tile.producer_threads},
                    {"FETCHES_EARLY", tile.fetches_early ? 1 : 0},
                    {"SPLIT", grid.split},
                    {"MULTICAST_A", grid.multicast == Multicast::a ? 1 : 0},
                    {"MULTICAST_B", grid.multicast == Multicast::b ? 1 : 0},
                    {"STAGE_TAPS", memory.stage_taps},
                    {"A_STAGES", memory.a_stages},
                    {"B_STAGES", memory.b_stages},
                    {"B_AT", memory.b_at},
                    {"TABLE_AT", memory.table_at},
                    {"STAGING_AT", memory.staging_at},
                    {"INBOX_AT", memory.inbox_at},
                    {"BARRIERS_AT", memory.barriers_at}});
  kernel.size("tiles", grid.tiles);
  const int across = grid.multicast == Multicast::a ? 2 : 1, down = grid.multicast == Multicast::b ? 2 : 1;
  const int deep = grid.split * down;
  kernel.code(across * deep > 1 ? fmt::format("#define CLUSTER __cluster_dims__({}, 1, {})\n", across, deep)
                                : "#define CLUSTER\n");
  if (tile.spans_ahead > 0) kernel.code(fmt::format("#define SPANS_AHEAD {}\n", tile.spans_ahead));
  if (feed.normalizes) kernel.code("#define NORMALIZES\n");
  if (feed.promotes) kernel.code("#define PROMOTES\n");
  kernel.code(wgmma_function(tile.columns, operands));
  LaunchShape shape{{grid.column_tiles, grid.persistent_blocks / down, deep},
                    tile.consumer_threads() + tile.producer_threads,
                    memory.bytes};
  if (grid.split == 1) shape.persistence = {1, tile.blocks_per_sm, static_cast<int32_t>(grid.tiles / down)};
  return shape;
}

std::vector<WgmmaConfig> wgmma_configs(const WgmmaFeed& feed, const TileEpilogue& epilogue) {
  std::vector<WgmmaConfig> configs;
  for (const int columns : epilogue.tile_widths({16, 32, 48, 64, 80, 96, 128, 160, 192, 256})) {
    for (const WgmmaTile& layout : warp_layouts) {
      const std::optional<WgmmaTile> tile = fit_registers(feed, layout, columns, epilogue);
      using enum Multicast;
      for (const auto& [split, multicast] : {std::pair{1, none}, {2, none}, {4, none}, {1, a}, {1, b}}) {
        const std::optional<WgmmaGrid> grid = tile ? fit_grid(feed, *tile, split, multicast, epilogue) : std::nullopt;
        if (!grid) continue;
        for (const bool resident : {true, false}) {
          const std::optional<WgmmaMemory> memory = fit_memory(feed, *tile, *grid, resident, epilogue);
          if (memory) configs.push_back({feed, *tile, *grid, *memory});
        }
      }
    }
  }
  return configs;
}

}  // namespace kiln::cuda
