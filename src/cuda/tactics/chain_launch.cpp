#include <algorithm>
#include <map>
#include <set>

#include "cuda/codegen/wgmma_code.h"
#include "cuda/tactics/chain_layout.h"

namespace kiln::cuda {
namespace {

struct ChainCandidate {
  ChainLayout layout;
  ChainConfig config;
};

class ChainWriter {
 public:
  ChainWriter(ConvChain& chain, const ChainCandidate& candidate)
      : chain_(chain),
        layout_(candidate.layout),
        config_(candidate.config),
        context_(chain.layers[0].conv->context),
        kernel_(context_) {}

  LaunchSpec write() {
    const int64_t tiles = chain_.sizes().batch * layout_.tiles[0] * layout_.tiles[1];
    if (context_.gpu.has(Feature::wgmma)) kernel_.common_code("#define WARPGROUPS\n");
    kernel_.common_code(
        fmt::format("constexpr int TILE_HEIGHT = {}, TILE_WIDTH = {}, TEAMS = {}, TEAM_THREADS = {}, TEAMS_AT = {}, "
                    "TEAM_BYTES = {},"
                    " STAGING_AT = {}, WARP_STAGING_BYTES = {}, BARRIERS_AT = {};\n#include \"chain_team.cuh\"\n",
                    layout_.tile[0], layout_.tile[1], config_.teams, config_.team_threads, config_.teams_at,
                    layout_.team_bytes, config_.staging_at, config_.warp_staging_bytes, config_.barriers_at));
    for (size_t i = 0; i < chain_.tensors.size(); ++i) {
      if (chain_.tensors[i].producer < 0) add_input(i);
    }
    for (size_t i = 0; i < chain_.layers.size(); ++i) add_layer(i);
    add_schedule();
    kernel_.size("tiles", tiles);
    kernel_.divisor("tiles_y", layout_.tiles[0]);
    kernel_.divisor("tiles_x", layout_.tiles[1]);
    kernel_.direction();
    // Where every tile has a block, the code for a second round would only fill the instruction cache.
    const bool repeats = context_.dynamic || tiles > context_.gpu.multiprocessors;
    kernel_.constant("REPEATS", repeats ? 1 : 0);
    LaunchShape shape{{tiles, 1, 1}, config_.teams * config_.team_threads, config_.shared_bytes};
    if (repeats) shape.persistence = {0, 1, static_cast<int32_t>(tiles)};
    return kernel_.finish("conv_chain.cuh", shape);
  }

 private:
  /// What chain_slot.cuh needs, and the region.
  static void add_planes(const ChainLayout::Planes& planes, std::array<int, 2> phases, KernelBuilder& kernel) {
    kernel.constants({{"TOP", planes.region.begin[0]},
                      {"LEFT", planes.region.begin[1]},
                      {"ROWS", planes.region.size(0)},
                      {"COLUMNS", planes.region.size(1)},
                      {"PHASES_Y", phases[0]},
                      {"PHASES_X", phases[1]},
                      {"PHASE_SLOTS", planes.phase_slots},
                      {"PLANE_PITCH", planes.pitch},
                      {"SPARE_SLOT", planes.spare_slot}});
  }

  TensorMap box_map(const ConvChain::Tensor& tensor, const ChainLayout::Planes& planes) const {
    const View& view = tensor.view;
    const auto bytes = static_cast<int32_t>(size_of(context_.plan.type(view)));
    const auto [down, across] = tensor.strides;
    TensorMap map{.element_bytes = bytes,
                  .swizzle_bytes = tensor.row_bytes > 16 ? tensor.row_bytes : 0,
                  .sizes = {view.shape[3]},
                  .box = {tensor.row_bytes / bytes, int64_t{planes.pitch} * across, int64_t{planes.rows} * down, 1},
                  .steps = {1, across, down, 1}};
    for (int64_t axis = 2, extent = view.shape[3] * bytes; axis >= 0; --axis) {
      map.sizes.push_back(view.shape[axis]);
      map.strides.push_back(view.shape[axis] > 1 ? view.strides[axis] * bytes : extent);
      extent = map.strides.back() * view.shape[axis];
    }
    return map;
  }

  void add_input(size_t index) {
    const ConvChain::Tensor& tensor = chain_.tensors[index];
    const ConvChain::Layer& reader = chain_.layers[tensor.first_reader];
    const ChainLayout::Planes& planes = layout_.tensors[index];
    const View& view = tensor.view;
    const DataType type = context_.plan.type(view);
    const std::string name = fmt::format("input{}", index);
    KernelBuilder kernel(context_);
    add_planes(planes, tensor.strides, kernel);
    kernel.alias("Input", device_type(type));
    kernel.constants({{"UNITS", tensor.units},
                      {"ROW_BYTES", tensor.row_bytes},
                      {"PLANES_AT", planes.at},
                      {"PLANE_BYTES", planes.plane_bytes},
                      {"SCALE_Y", reader.scale * tensor.strides[0]},
                      {"SCALE_X", reader.scale * tensor.strides[1]}});
    if (planes.is_boxed) {
      kernel.constant("BOX_ROWS", planes.rows);
      kernel_.tensor_map(name + "_map", view, box_map(tensor, planes));
      return kernel_.nest(name, std::move(kernel), "chain_boxes.cuh");
    }
    bool loads_pairs = tensor.is_picture && !context_.dynamic && view.strides[2] == 1;
    for (const int64_t each : {view.shape[2], view.offset, view.strides[0], view.strides[1], view.strides[3]})
      loads_pairs &= each % 2 == 0;
    add_conv_input({.input = view}, kernel);
    kernel.size("height", view.shape[1]);
    kernel.size("width", view.shape[2]);
    kernel.constants({{"PICTURE_CHANNELS", tensor.is_picture ? view.shape[3] : 0},
                      {"INPUT_ZERO", reader.step.input_zero},
                      {"LOADS_PAIRS", loads_pairs ? 1 : 0},
                      {"ASYNC", context_.gpu.has(Feature::cp_async) ? 1 : 0}});
    if (type == DataType::float32) kernel.check_range();
    kernel_.nest(name, std::move(kernel), "chain_input.cuh");
  }

  /// See kernels/chain_team.cuh.
  struct Product {
    int at, row_bytes, gap = 0;
  };

  static void add_table(const std::vector<Product>& products, KernelBuilder& kernel) {
    std::string all;
    for (const auto& [at, row_bytes, gap] : products) all += fmt::format("{{{}, {}, {}}}, ", at, row_bytes, gap);
    kernel.code(fmt::format(
        "DEVICE Product product(int step) {{\n  constexpr Product all[] = {{{}}};\n  return all[step];\n}}\n", all));
  }

  /// The pixel that a layer's first position reads for that tap.
  std::array<int, 2> first_pixel(size_t index, int64_t tap) const {
    const Window& window = chain_.layers[index].window;
    const std::array place{tap / window.kernel[1], tap % window.kernel[1]};
    std::array<int, 2> pixel{};
    for (int axis = 0; axis < 2; ++axis) {
      pixel[axis] = static_cast<int>(layout_.layers[index].region.begin[axis] * window.strides[axis] -
                                     window.pads_begin[axis] + place[axis] * window.dilations[axis]);
    }
    return pixel;
  }

  /// One unit of one tap of a window.
  struct WindowUnit {
    int row_bytes;
    std::vector<int32_t> sources;  ///< of its weights
  };

  /// By where the layer's first position finds them. For a layer in groups, those of the tensor's first channels.
  std::multimap<int, WindowUnit> window_units(size_t index) const {
    const ConvChain::Layer& layer = chain_.layers[index];
    const Window &window = layer.window, &real = layer.step.window;
    const int64_t taps = real.kernel[0] * real.kernel[1], unit_channels = layer.unit_channels();
    std::multimap<int, WindowUnit> units;
    int64_t first_channel = 0;
    for (ConvChain::Part part : layer.input) {
      const ConvChain::Tensor& tensor = chain_.tensors[part.tensor];
      if (layer.in_groups) part = {part.tensor, 0, layer.piece_units()};
      // A product takes both units of 32 bytes in a row, even where one has no weights.
      const int together = std::min(tensor.row_bytes / 16, 2);
      for (int unit = -(part.first % together); unit < part.units || (part.first + unit) % together != 0; ++unit) {
        for (int64_t tap = 0; tap < window.kernel[0] * window.kernel[1]; ++tap) {
          const std::array place{tap / window.kernel[1], tap % window.kernel[1]};
          std::vector<int32_t> sources;
          for (int i = 0; i < unit_channels; ++i) {
            const int64_t channel = tensor.is_picture ? i % 4 : first_channel + unit * unit_channels + i;
            const int64_t x = tensor.is_picture ? 2 * place[1] + i / 4 - real.pads_begin[1] % 2 : place[1];
            const bool exists = unit >= 0 && unit < part.units && channel < layer.step.weights.shape()[1] && x >= 0 &&
                                x < real.kernel[1];
            sources.push_back(exists ? static_cast<int32_t>(channel * taps + place[0] * real.kernel[1] + x) : -1);
          }
          units.emplace(layout_.address(tensor, part.tensor, part.first + unit, first_pixel(index, tap)),
                        WindowUnit{tensor.row_bytes, std::move(sources)});
        }
      }
      first_channel += part.units * unit_channels;
    }
    return units;
  }

  /// Pairs a layer's units into products. Adds product(step), and returns the weights of each.
  std::vector<WeightRow> add_products(size_t index, KernelBuilder& kernel) const {
    const std::multimap<int, WindowUnit> units = window_units(index);
    std::vector<WeightRow> rows;
    std::vector<Product> products;
    for (const int row_bytes : {128, 64, 32, 16}) {
      std::vector<std::pair<int, std::vector<int32_t>>> alike;
      for (const auto& [address, unit] : units) {
        if (unit.row_bytes == row_bytes) alike.emplace_back(address, unit.sources);
      }
      // A last half of a product reads the same unit again, times zeros.
      if (alike.size() % 2 != 0)
        alike.emplace_back(alike.back().first, std::vector<int32_t>(alike[0].second.size(), -1));
      for (size_t i = 0; i < alike.size(); i += 2) {
        std::vector<int32_t>& sources = rows.emplace_back(WeightRow{alike[i].second}).sources;
        sources.insert(sources.end(), alike[i + 1].second.begin(), alike[i + 1].second.end());
        products.push_back({alike[i].first, row_bytes, alike[i + 1].first - alike[i].first});
      }
    }
    KILN_ASSERT(std::ssize(rows) == chain_.layers[index].steps);
    add_table(products, kernel);
    return rows;
  }

  void add_pooling(size_t index, const OnChip::Planes& kept, KernelBuilder kernel) {
    const ConvChain::Layer& layer = chain_.layers[index];
    const ConvChain::Part& part = layer.input[0];
    const ConvChain::Tensor& tensor = chain_.tensors[part.tensor];
    add_conv_geometry(layer.step, kernel);
    kernel.constants({{"UNITS", part.units},
                      {"INPUT_ROW_BYTES", tensor.row_bytes},
                      {"STORES", layer.is_stored[0] ? 1 : 0},
                      {"KEPT_AT", kept.at},
                      {"KEPT_ROW_BYTES", kept.row_bytes},
                      {"KEPT_PLANE_BYTES", kept.plane_bytes}});
    std::vector<Product> taps;
    for (int64_t tap = 0; tap < layer.conv->sizes.taps; ++tap)
      taps.push_back({layout_.address(tensor, part.tensor, 0, first_pixel(index, tap)), tensor.row_bytes});
    add_table(taps, kernel);
    const View& output = layer.step.stores[0].formula.destination;
    std::string address = "nullptr";
    if (layer.is_stored[0]) {
      address = kernel.pointer("output", output) + " + (0";
      for (int axis = 0; axis < 3; ++axis)
        address += fmt::format(" + {} * {}", "nyx"[axis],
                               kernel.size(fmt::format("output_{}", "nyx"[axis]), output.strides[axis]));
      address += ")";
    }
    kernel.code(
        fmt::format("DEVICE Input* output_at(const Args& args, int n, int y, int x) {{ return {}; }}\n", address));
    kernel_.nest(fmt::format("layer{}", index), std::move(kernel), "chain_pool.cuh");
  }

  void add_layer(size_t index) {
    const ConvChain::Layer& layer = chain_.layers[index];
    const ChainLayout::Layer& laid = layout_.layers[index];
    const ChainConfig::Layer& cut = config_.layers[index];
    OnChip on_chip;
    ChainLayout::Planes own{laid.region};
    for (size_t i = 0; i < chain_.tensors.size(); ++i) {
      const ConvChain::Tensor& tensor = chain_.tensors[i];
      if (tensor.producer != static_cast<int>(index)) continue;
      own = layout_.tensors[i];
      const View& view = layer.step.stores[tensor.store].formula.destination;
      on_chip.kept.push_back({view, own.at, tensor.row_bytes, own.plane_bytes, 0, tensor.is_padded});
      if (!layer.is_stored[tensor.store]) on_chip.unstored.push_back(view);
    }
    for (const auto& [view, part] : layer.operands) {
      const ConvChain::Tensor& tensor = chain_.tensors[part.tensor];
      on_chip.kept.push_back({view, layout_.address(tensor, part.tensor, 0, laid.region.begin), tensor.row_bytes,
                              layout_.tensors[part.tensor].plane_bytes, part.first * 16});
    }

    KernelBuilder kernel(context_);
    add_planes(own, layer.phases, kernel);
    kernel.constants({{"SCALE", layer.scale},
                      {"PITCH", laid.pitch},
                      {"POSITIONS", laid.positions()},
                      {"INPUT_PLANE_BYTES", layout_.tensors[layer.input[0].tensor].plane_bytes}});
    if (layer.pools)
      return add_pooling(index, on_chip.kept.empty() ? OnChip::Planes{} : on_chip.kept[0], std::move(kernel));
    kernel.constants({{"STEPS", layer.steps},
                      {"M_TILES", cut.m_tiles},
                      {"PIECES", cut.pieces},
                      {"IN_GROUPS", layer.in_groups ? 1 : 0},
                      {"FIRST_BYTE", layer.input[0].first * 16},

                      {"WEIGHTS_AT", cut.weights_at},
                      {"TABLE_AT", cut.table_at}});
    layer.conv->add_epilogue(static_cast<int>(layer.conv->column_tiles(cut.columns)) * cut.columns, cut.columns, kernel,
                             on_chip);
    layer.conv->add_weights(cut.columns, cut.columns, add_products(index, kernel), kernel);
    if (context_.gpu.has(Feature::wgmma))
      kernel.code(wgmma_function(cut.columns, {.int8 = layer.conv->operand == DataType::int8}));
    kernel_.nest(fmt::format("layer{}", index), std::move(kernel), "chain_layer.cuh");
  }

  /// The calls of the layers and inputs, in their order.
  void add_schedule() {
    const int last = static_cast<int>(chain_.layers.size()) - 1;
    std::string constants, inputs, layers;
    std::vector<std::string> reloads(last + 1);
    int count = 0, boxed = 0;
    for (size_t i = 0; i < chain_.tensors.size(); ++i) {
      const ConvChain::Tensor& tensor = chain_.tensors[i];
      if (tensor.producer >= 0) continue;
      const bool is_boxed = layout_.tensors[i].is_boxed;
      ++count, boxed += is_boxed ? 1 : 0;
      const std::string from = fmt::format("args.input{}{}, team", i, is_boxed ? "_map" : "");
      const int free_after = layout_.loads_ahead ? tensor.last_reader : last;
      inputs += fmt::format("  input{}::load({}, tile);\n", i, from);
      reloads[free_after] += fmt::format("  if (goes_on) input{}::load({}, next);\n", i, from);
      if (is_boxed) constants += fmt::format("  if (threadIdx.x == 0) prefetch_map(args.input{}_map);\n", i);
      if (tensor.is_picture || (is_boxed && free_after == last))
        layers += fmt::format("  if (goes_on) input{}::prefetch({}, next);\n", i, from);
    }
    kernel_.constants({{"INPUTS", count}, {"BOXED_INPUTS", boxed}});
    for (int i = 0; i <= last; ++i) {
      constants += fmt::format("  layer{0}::load_constants(args.layer{0}, memory);\n", i);
      layers += fmt::format("  layer{0}::run(args.layer{0}, team, tile);\n", i);
      layers += i < last ? "  team.sync();\n" : "  if (goes_on) team.sync();\n";
      layers += reloads[i];
    }
    kernel_.code(fmt::format(
        "DEVICE void load_constants(const Args& args, char* memory) {{\n{}}}\n"
        "DEVICE void load_inputs(const Args& args, const Team& team, const Tile& tile) {{\n{}}}\n"
        "DEVICE void run_layers(const Args& args, const Team& team, const Tile& tile, const Tile& next, bool goes_on)"
        " {{\n{}}}\n",
        constants, inputs, layers));
  }

  ConvChain& chain_;
  const ChainLayout& layout_;
  const ChainConfig& config_;
  const StepContext& context_;
  KernelBuilder kernel_;
};

/// The sizes up to the first that spans the picture.
std::vector<int> tile_sizes(std::initializer_list<int> sizes, int64_t extent, bool all) {
  std::vector<int> fitting;
  for (const int size : sizes) {
    if (all || fitting.empty() || ceil_div(extent, size) < ceil_div(extent, fitting.back())) fitting.push_back(size);
  }
  return fitting;
}

std::multimap<double, ChainCandidate> chain_candidates(const ConvChain& chain, const StepContext& context) {
  constexpr size_t most = 64;
  constexpr std::pair<int, int> team_shapes[] = {{1, 128}, {1, 256}, {1, 384}, {1, 512}, {2, 128}, {2, 256},
                                                 {2, 384}, {3, 128}, {3, 256}, {4, 128}, {5, 128}, {6, 128}};
  const ConvSizes& sizes = chain.sizes();
  const auto wanted = context.wanted;
  const bool recalls = context.dynamic && !wanted.empty();
  std::multimap<double, ChainCandidate> ranked;
  for (const int width : tile_sizes({8, 10, 14, 16, 20, 28, 32, 40, 56, 64, 80}, sizes.out_width, recalls)) {
    for (const int height : tile_sizes({1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20}, sizes.out_height, recalls)) {
      const auto has_tile = [&](const std::string& name) {
        return name.starts_with(fmt::format("chain {}x{} ", height, width));
      };
      if (recalls && std::ranges::none_of(wanted, has_tile)) continue;
      const int64_t tiles = sizes.batch * ceil_div(sizes.out_height, height) * ceil_div(sizes.out_width, width);
      const int64_t sm_tiles = ceil_div(tiles, context.gpu.multiprocessors);
      for (const bool ahead : {false, true}) {
        if (ahead && sm_tiles == 1 && !recalls) continue;
        const ChainLayout layout(chain, {height, width}, ahead);
        for (const auto& [teams, threads] : team_shapes) {
          if (!recalls && teams + (ahead ? 1 : 0) > sm_tiles) continue;
          if (!wanted.empty() && std::ranges::count(wanted, ChainConfig{teams, threads}.name(layout)) == 0) continue;
          std::optional<ChainConfig> config = fit_chain(chain, layout, teams, threads);
          if (!config) continue;
          if (ranked.size() == most && config->cost >= ranked.rbegin()->first) continue;
          const double cost = config->cost;
          ranked.emplace(cost, ChainCandidate{layout, std::move(*config)});
          if (ranked.size() > most) ranked.erase(std::prev(ranked.end()));
        }
      }
    }
  }
  return ranked;
}

}  // namespace

Declined offer_conv_chain(const Group& group, const StepContext& context, Candidates& candidates) {
  const auto chain = std::make_shared<ConvChain>();
  if (Declined reason = chain->take(group, context); !reason.empty()) return reason;
  const std::multimap<double, ChainCandidate> ranked = chain_candidates(*chain, context);
  for (const auto& [cost, each] : ranked) {
    candidates.push_back({each.config.name(each.layout), chain->layers.front().conv->precision(), cost,
                          [chain, each = each] { return std::vector{ChainWriter(*chain, each).write()}; },
                          fmt::format("chain {} {}", each.config.teams, each.config.team_threads)});
  }
  return ranked.empty() ? "no tile with its halo fits shared memory" : "";
}

}  // namespace kiln::cuda
