#include <algorithm>
#include <limits>

#include "cuda/tactics/chain_layout.h"

namespace kiln::cuda {
namespace {

/// The cycles that one tile takes of a multiprocessor's units, and from its start to its end when it is alone.
struct Demand {
  double tensor = 0, issue = 0, alone = std::numeric_limits<double>::infinity();
};

Demand demand_of(const ConvChain::Layer& layer, int positions, const ChainConfig::Layer& cut, int team_threads) {
  const TensorCoreConv& conv = *layer.conv;
  const CostModel& c = conv.context.gpu.costs;
  const bool warpgroups = conv.context.gpu.has(Feature::wgmma);
  const int worker_warps = warpgroups ? 4 : 1;
  const int64_t items =
      ceil_div(positions, 16 * worker_warps * cut.m_tiles) * conv.column_tiles(cut.columns) / cut.pieces;
  const double steps = layer.steps * cut.pieces, m_tiles = cut.m_tiles, columns = cut.columns;
  const double tensor = steps * (warpgroups ? m_tiles * std::max(columns * c.chain_column, c.chain_a_read + columns / 4)
                                            : std::max(m_tiles * columns / 8 * c.mma_instruction *
                                                           (conv.operand == DataType::int8 ? 1 : c.fp32_sums_slowdown),
                                                       4 * m_tiles + std::max(columns, 16.0) / 4));
  const auto stored = static_cast<double>(std::ranges::count(layer.is_stored, true) > 0);
  const double lane_results = cut.pieces * columns / 2;
  const double instructions =
      m_tiles * (c.chain_pixel + stored * c.chain_stored_pixel + cut.pieces * c.chain_piece +
                 lane_results * (c.chain_result * conv.result_work() + stored * c.chain_stored_result)) +
      steps * (warpgroups ? m_tiles * c.chain_product : m_tiles + columns / 16 + m_tiles * columns / 4);
  const double latency = c.chain_item + tensor * (warpgroups ? 1 : 4) + c.chain_stall * instructions +
                         (conv.operand_registers() > 0 && layer.operands.empty() ? c.chain_operand_latency : 0);
  Demand demand{static_cast<double>(items) * tensor, static_cast<double>(items) * instructions * worker_warps / 4};
  const auto turns = static_cast<double>(ceil_div(items, team_threads / 32 / worker_warps));
  demand.alone = c.chain_barrier + four_norm({turns * latency, demand.tensor, demand.issue});
  return demand;
}

Demand pooling_demand(const ConvChain::Layer& layer, int positions, int team_threads) {
  const CostModel& c = layer.conv->context.gpu.costs;
  const int64_t items = int64_t{positions} * layer.input[0].units;
  const auto taps = static_cast<double>(layer.conv->sizes.taps), warps = static_cast<double>(items) / 32;
  const double instructions = c.chain_pixel + taps * c.chain_pooled_tap * layer.unit_channels() / 8;
  Demand demand{4 * taps * warps, instructions * warps / 4};
  demand.alone =
      c.chain_barrier + four_norm({static_cast<double>(ceil_div(items, team_threads)) * instructions, demand.issue});
  return demand;
}

/// The work items that suit a layer best.
std::pair<ChainConfig::Layer, Demand> cut_layer(const ConvChain::Layer& layer, int positions, int teams,
                                                int team_threads) {
  constexpr int most_sums = 64, most_pieces = 5;
  const TensorCoreConv& conv = *layer.conv;
  const int registers = std::min(65536 / (teams * team_threads) / 8 * 8, 255);
  const bool fetches = conv.operand_registers() > 0 && layer.operands.empty();
  if (layer.pools) return {{.columns = 16}, pooling_demand(layer, positions, team_threads)};
  std::pair<ChainConfig::Layer, Demand> best;
  const auto time = [&](const Demand& each) { return four_norm({each.alone / teams, each.tensor, each.issue}); };
  const auto consider = [&](int columns, int pieces) {
    for (const int m_tiles : {1, 2}) {
      const int sums = m_tiles * pieces * columns / 2;
      const double needed =
          conv.registers(columns) + 10 * m_tiles + sums * (1 + (fetches ? conv.operand_registers() : 0));
      if (sums > most_sums || needed > registers) continue;
      const Demand demand = demand_of(layer, positions, {columns, pieces, m_tiles}, team_threads);
      if (time(demand) < time(best.second)) best = {{columns, pieces, m_tiles}, demand};
    }
  };
  if (layer.in_groups) {
    for (int pieces = 1; pieces <= most_pieces; ++pieces) {
      if (layer.input[0].units % (pieces * layer.piece_units()) == 0)
        consider(layer.unit_channels() * layer.piece_units(), pieces);
    }
  } else if (conv.needs_whole_rows()) {
    consider(conv.row_width(), 1);
  } else if (conv.sizes.filters == 8 && conv.stores_packs_alone()) {
    consider(8, 1);
  } else {
    for (const int columns : {16, 32, 48, 64, 80, 96, 128}) {
      // A piece of 16 stores half as much at a time.
      if (conv.row_width() % columns == 0 && (columns > 16 || conv.row_width() % 32 != 0)) consider(columns, 1);
    }
  }
  return best;
}

double chain_cost(const ConvChain& chain, const ChainLayout& layout, const ChainConfig& config, Demand tile) {
  const StepContext& context = chain.layers[0].conv->context;
  const CostModel& c = context.gpu.costs;
  const int64_t tiles = chain.sizes().batch * layout.tiles[0] * layout.tiles[1];
  double loaded = 0, traffic = 0, exposed = 0, rows = 0;
  for (size_t i = 0; i < chain.tensors.size(); ++i) {
    const ConvChain::Tensor& tensor = chain.tensors[i];
    if (tensor.producer >= 0) continue;
    const ChainLayout::Region& region = layout.tensors[i].region;
    const int row_units = region.size(1) * tensor.units, pass_rows = std::max(config.team_threads / row_units, 1);
    const auto passes =
        static_cast<double>(ceil_div(region.size(0), pass_rows) * ceil_div(row_units, config.team_threads));
    const double warps = std::min(pass_rows * row_units, config.team_threads) / 32.0;
    const double instructions = c.chain_pixel + passes * (tensor.is_picture ? c.chain_picture_unit : c.chain_unit);
    const bool is_hidden =
        layout.loads_ahead && !tensor.is_picture && tensor.last_reader + 1 < std::ssize(chain.layers);
    const ChainLayout::Planes& planes = layout.tensors[i];
    if (planes.is_boxed) {
      rows +=
          16.0 * tensor.units / tensor.row_bytes * tensor.strides[0] * tensor.strides[1] * planes.rows * planes.pitch;
    } else {
      tile.issue += instructions * warps / 4;
      tile.alone += c.chain_stall * instructions;
    }
    exposed = std::max(exposed, is_hidden ? 0 : c.chain_load_latency * (tensor.is_picture ? 1 + passes / 6 : 1));
    loaded += 16.0 * region.size(0) * row_units;
    traffic += static_cast<double>(tensor.view.count() * size_of(context.plan.type(tensor.view)));
  }
  double stored = 0;
  for (const ConvChain::Layer& layer : chain.layers) {
    const auto bytes = [&](const View& view) {
      return static_cast<double>(view.count() * size_of(context.plan.type(view)));
    };
    for (size_t i = 0; i < layer.is_stored.size(); ++i) {
      const Formula& formula = layer.step.stores[i].formula;
      if (layer.is_stored[i]) stored += bytes(formula.destination);
      for (const View& view : formula.operands) {
        if (layer.operands.empty() && !context.plan.buffers[view.buffer].constant) stored += bytes(view);
      }
    }
  }
  traffic += stored;
  const int64_t sm_tiles = ceil_div(tiles, context.gpu.multiprocessors);
  const auto rounds = static_cast<double>(ceil_div(sm_tiles, config.teams)), count = static_cast<double>(sm_tiles);
  const double copies = std::max(rows * c.tma_row, (loaded + stored / static_cast<double>(tiles)) / c.chain_copy_rate);
  const double dram =
      traffic * (traffic > c.l2_capacity ? 1 : c.cached_traffic_share) / (c.dram_rate * c.chain_dram_share);
  const double first_load = c.chain_first_load + loaded * std::min<double>(count, config.teams) / c.chain_copy_rate;
  const double weights = config.staging_at - config.teams * layout.team_bytes;
  const bool crowds = 2 * (config.shared_bytes + 1024) > context.gpu.shared_per_multiprocessor;
  return c.chain_launch + (crowds ? c.chain_crowded_launch : 0) + weights / c.chain_weight_rate + first_load +
         four_norm({rounds * tile.alone + (rounds - 1) * exposed, count * tile.tensor, count * tile.issue,
                    count * copies, dram});
}

}  // namespace

std::string ChainConfig::name(const ChainLayout& layout) const {
  return fmt::format("chain {}x{} teams={} warps={}{}", layout.tile[0], layout.tile[1], teams, team_threads / 32,
                     layout.loads_ahead ? " ahead" : "");
}

std::optional<ChainConfig> fit_chain(const ConvChain& chain, const ChainLayout& layout, int teams, int team_threads) {
  constexpr int swizzle_period = 256, most_products = 600;  // more would not stay in the instruction cache
  const int room = chain.layers[0].conv->context.gpu.shared_per_block;
  constexpr int longest_box = 256;
  for (size_t i = 0; i < chain.tensors.size(); ++i) {
    const auto [down, across] = chain.tensors[i].strides;
    const ChainLayout::Planes& planes = layout.tensors[i];
    if (planes.is_boxed && std::max(planes.rows * down, planes.pitch * across) > longest_box) return std::nullopt;
  }
  ChainConfig config{teams, team_threads, {}, layout.underread};
  const int teams_end = config.teams_at + teams * layout.team_bytes;
  int at = teams_end, products = 0;
  Demand tile{.alone = 0};
  for (size_t i = 0; i < chain.layers.size(); ++i) {
    if (at > room) return std::nullopt;
    const ConvChain::Layer& layer = chain.layers[i];
    auto [cut, demand] = cut_layer(layer, layout.layers[i].positions(), teams, team_threads);
    if (cut.columns == 0) return std::nullopt;
    const int filters = static_cast<int>(layer.conv->column_tiles(cut.columns)) * cut.columns;
    cut.weights_at = static_cast<int>(round_up(at, swizzle_period));
    cut.table_at = cut.weights_at + filters * layer.steps * 32;
    at = cut.table_at + layer.conv->table_bytes(filters);
    products += layer.steps * cut.pieces * cut.m_tiles;
    config.warp_staging_bytes = std::max(config.warp_staging_bytes, layer.conv->staging_bytes());
    config.layers.push_back(cut);
    tile = {tile.tensor + demand.tensor, tile.issue + demand.issue, tile.alone + demand.alone};
  }
  config.staging_at = at;
  config.barriers_at = at + config.warp_staging_bytes * teams * team_threads / 32;
  config.shared_bytes = std::max(config.barriers_at + 8 * teams, teams_end + layout.overread);
  if (config.shared_bytes > room || products > most_products) return std::nullopt;
  config.cost = chain_cost(chain, layout, config, tile);
  return config;
}

}  // namespace kiln::cuda
