// Square max pools that keep the size, and read one tensor or each other, as in SPP and SPPF: one kernel for all.

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "cuda/tactics/support.h"
#include "ops/pool.h"

namespace kiln::cuda {
namespace {

constexpr int most_chain_threads = 1024;
constexpr int64_t pack_bytes = 16;
/// Leaves a tile of 8 by 8 in the largest region that every GPU has room for.
constexpr int64_t longest_reach = 12;
constexpr int64_t smallest_chain_tile = 8;

/// Each output is the maximum over the square that reaches its radius from each pixel.
struct PoolChain {
  View input;
  Shape radii;  ///< rising
  std::vector<View> outputs;
};

/// The radius of a step that can be part of a chain.
std::optional<int64_t> radius_of(const Step& any, const Plan& plan) {
  const auto* step = std::get_if<OpStep>(&any.work);
  const Pool* pool = step != nullptr ? step->op.as<Pool>() : nullptr;
  if (pool == nullptr || pool->kind != Pool::Kind::max || pool->window.kernel.size() != 2) return std::nullopt;
  const View &input = step->inputs[0], &output = step->outputs[0];
  const int64_t radius = pool->window.kernel[0] / 2;
  const Shape side(2, 2 * radius + 1), ones(2, 1), pads(2, radius);
  const bool fits = pool->window == Window{side, ones, ones, pads, pads} && input.shape == output.shape &&
                    plan.type(input) == plan.type(output);
  return fits ? std::optional(radius) : std::nullopt;
}

std::optional<PoolChain> chain_of(const Group& group, const Plan& plan) {
  std::multimap<int64_t, View> reached{{0, reads(plan.steps[group.steps[0]])[0]}};
  for (const int index : group.steps) {
    const std::optional<int64_t> radius = radius_of(plan.steps[index], plan);
    if (!radius) return std::nullopt;
    const auto& step = std::get<OpStep>(plan.steps[index].work);
    const auto source =
        std::find_if(reached.begin(), reached.end(), [&](const auto& each) { return each.second == step.inputs[0]; });
    if (source == reached.end()) return std::nullopt;
    reached.emplace(source->first + *radius, step.outputs[0]);
  }
  PoolChain chain{reached.begin()->second};
  for (const auto& [radius, view] : reached) {
    if (!group.stores(view)) continue;
    chain.radii.push_back(radius);
    chain.outputs.push_back(view);
  }
  return chain;
}

struct PoolChainConfig {
  int lanes;  ///< packs of each pixel that a block takes
  int cells;  ///< packs that a thread takes
  bool by_rows = false;

  int threads() const { return by_rows ? most_chain_threads / 2 : most_chain_threads; }
  /// How often shared memory holds each cell.
  int64_t copies(const Shape& radii) const { return by_rows ? std::ssize(radii) : 2; }
  int64_t most_pixels() const { return threads() * cells / lanes; }
  int64_t side() const { return by_rows ? most_pixels() : static_cast<int64_t>(std::sqrt(most_pixels())); }
};

struct ChainTiling {
  ChainTiling(const PoolChain& chain, const PoolChainConfig& config, const Plan& plan) {
    const Shape& shape = chain.input.shape;
    const int64_t reach = chain.radii.back();
    pack = pack_bytes / static_cast<int64_t>(size_of(plan.type(chain.input)));
    const auto packs = [&](const View& view) { return packs_along(view, 1, pack); };
    while (!packs(chain.input) || !std::all_of(chain.outputs.begin(), chain.outputs.end(), packs)) pack /= 2;
    region_width = std::min(shape[3], std::max(config.side(), config.most_pixels() / shape[2]));
    region_height = std::min(shape[2], config.most_pixels() / region_width);
    tile_width = region_width == shape[3] ? region_width : region_width - 2 * reach;
    tile_height = region_height == shape[2] ? region_height : region_height - 2 * reach;
    if (config.by_rows) region_height = tile_height = 1;
    channel_blocks = ceil_div(shape[1], pack * config.lanes);
    column_tiles = ceil_div(shape[3], tile_width);
    row_tiles = ceil_div(shape[2], tile_height);
    blocks = shape[0] * row_tiles * column_tiles * channel_blocks;
    cells = region_width * region_height * config.lanes;
  }

  int64_t pack, region_width, region_height, tile_width, tile_height;
  int64_t channel_blocks, column_tiles, row_tiles, blocks, cells;
};

LaunchSpec make_chain(const PoolChain& chain, const PoolChainConfig& config, const StepContext& context) {
  KernelBuilder kernel(context);
  const auto& [input, radii, outputs] = chain;
  const ChainTiling tiling(chain, config, context.plan);
  kernel.alias("Element", device_type(context.plan.type(input)));
  kernel.constant("WIDTH", tiling.pack);
  kernel.constant("LANES", config.lanes);
  kernel.constant("CELLS", config.cells);
  kernel.constant("REACH", radii.back());
  kernel.constant("MOST_THREADS", config.threads());
  kernel.size("channels", input.shape[1]);
  kernel.size("height", input.shape[2]);
  kernel.size("width", input.shape[3]);
  kernel.size("region_height", tiling.region_height);
  kernel.divisor("region_width", tiling.region_width);
  kernel.size("tile_height", tiling.tile_height);
  kernel.size("tile_width", tiling.tile_width);
  kernel.divisor("channel_blocks", tiling.channel_blocks);
  kernel.divisor("column_tiles", tiling.column_tiles);
  kernel.divisor("row_tiles", tiling.row_tiles);
  add_view(kernel, "input", input);
  std::string levels;
  for (size_t i = 0; i < radii.size(); ++i) {
    add_view(kernel, fmt::format("output{}", i), outputs[i]);
    levels += fmt::format("  visit({0}, Int<{1}>(), Int<{2}>(), output{0}(args));\n", i,
                          radii[i] - (i == 0 ? 0 : radii[i - 1]), radii[i]);
  }
  kernel.code(fmt::format("template <class Visit> DEVICE void for_each_level(const Args& args, Visit visit) {{\n{}}}\n",
                          levels));
  const auto cell_bytes = tiling.pack * static_cast<int64_t>(size_of(context.plan.type(input)));
  return kernel.finish(config.by_rows ? "pool_chain_rows.cuh" : "pool_chain.cuh",
                       {.grid = {tiling.blocks, 1, 1},
                        .threads = static_cast<int>(round_up(ceil_div(tiling.cells, config.cells), 32)),
                        .shared_bytes = static_cast<int>(config.copies(radii) * tiling.cells * cell_bytes)});
}

/// Shared memory moves 128 bytes a cycle, and global memory a 32-byte sector, with one more cycle for each line.
double estimated_cycles(const ChainTiling& tiling, const Shape& radii, const PoolChainConfig& config, const Gpu& gpu) {
  const auto levels = std::ssize(radii);
  const int64_t in_shared = tiling.cells * pack_bytes * (4 * radii.back() + 2 * levels) / 128;
  const int64_t sectors = tiling.cells / config.lanes * (1 + ceil_div(pack_bytes * config.lanes, 32));
  return load_cycles +
         static_cast<double>(ceil_div(tiling.blocks, gpu.multiprocessors) *
                             (in_shared + sectors * (levels + (config.by_rows ? 2 * radii.back() + 1 : 1))));
}

}  // namespace

Declined offer_pool_chain(const Group& group, const StepContext& context, Candidates& candidates) {
  if (!radius_of(context.plan.steps[group.steps[0]], context.plan)) return "";
  const std::optional<PoolChain> chain = chain_of(group, context.plan);
  if (!chain) return "a chain of pools takes only further square maxima of its own tensors";
  const Shape& radii = chain->radii;
  if (radii.back() > longest_reach) return fmt::format("a chain of pools reaches {} pixels at most", longest_reach);
  for (const PoolChainConfig config : {PoolChainConfig{1, 1}, {2, 2}, {4, 2}, {4, 1, true}, {8, 1, true}}) {
    const bool fits =
        config.side() - 2 * radii.back() >= smallest_chain_tile &&
        config.copies(radii) * config.threads() * config.cells * pack_bytes <= context.gpu.shared_per_block;
    if (!fits) continue;
    const ChainTiling tiling(*chain, config, context.plan);
    candidates.push_back(
        single_launch(fmt::format("pool-{} {}x{}", config.by_rows ? "rows" : "chain", config.lanes, config.cells),
                      precision_of(context.plan, chain->input), estimated_cycles(tiling, radii, config, context.gpu),
                      [&, chain, config] { return make_chain(*chain, config, context); }));
  }
  return "";
}

}  // namespace kiln::cuda
