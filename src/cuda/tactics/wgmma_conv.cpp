#include <algorithm>
#include <set>
#include <tuple>

#include "cuda/codegen/wgmma_code.h"
#include "cuda/tactics/tensor_core.h"
#include "cuda/tactics/wgmma_config.h"

namespace kiln::cuda {
namespace {

enum class FetchMode : uint8_t {
  linear,  ///< a 1x1 filter on evenly spaced pixels
  im2col,  ///< consecutive pixels, copied once for each tap
  halo,    ///< each M tile is a patch of the picture, copied once with its surroundings
};

/// How kernels/wgmma_conv.cuh fetches pixels.
struct PixelFetch {
  FetchMode mode;
  WgmmaFeed feed;
  /// 8 by 8, or rows that fill 64 places together with the gaps that their halo leaves.
  int patch_width = 8, patch_height = 8;
  int plane_width = 0, plane_height = 0, plane_bytes = 0;  ///< a halo patch has a plane for each phase of the stride
  int64_t patches_x = 1, patches_y = 1;

  std::string name() const {
    if (mode == FetchMode::halo) return fmt::format(" halo={}x{}", patch_height, patch_width);
    return mode == FetchMode::im2col ? " im2col" : "";
  }
};

bool is_linear(const ConvStep& step) {
  if (!is_pointwise(step.window)) return false;
  int64_t next_stride = 0;
  for (int axis = 2; axis >= 0; --axis) {
    if (step.input.shape[axis] == 1) continue;
    if (next_stride != 0 && step.input.strides[axis] != next_stride) return false;
    next_stride = step.input.strides[axis] * step.input.shape[axis];
  }
  return true;
}

std::vector<PixelFetch> pixel_fetches(const TensorCoreConv& conv) {
  const Window& window = conv.step.window;
  const ConvSizes& sizes = conv.sizes;
  const auto reach = [&](int axis) { return (window.kernel[axis] - 1) * window.dilations[axis]; };
  const auto feed_of = [&](int64_t step_taps) {
    WgmmaFeed feed(sizes.channels * conv.operand_bytes(), sizes.taps / step_taps, static_cast<int>(step_taps));
    feed.m_tiles = ceil_div(sizes.pixels(), 64);
    feed.input_bytes = conv.step.input.count() * conv.operand_bytes();
    feed.results = sizes.pixels() * sizes.filters;
    feed.normalizes = conv.fused.normalized != nullptr;
    feed.promotes = is_float8(conv.operand);
    return feed;
  };
  // Pooling needs square patches.
  const bool pools = conv.fused.pooling.has_value();
  bool takes_im2col = true, takes_halo = (sizes.taps > 1 || pools) && sizes.taps <= 49;
  for (int axis = 0; axis < 2; ++axis) {
    takes_im2col &= window.strides[axis] <= 8 &&
                    std::max({reach(axis), std::abs(window.pads_begin[axis]), std::abs(window.pads_end[axis])}) < 64;
    takes_halo &= window.strides[axis] <= std::min<int64_t>(2, window.kernel[axis]) && reach(axis) <= 8;
  }

  std::vector<PixelFetch> fetches;
  const bool linear = is_linear(conv.step);
  if (!pools && (linear || takes_im2col))
    fetches.push_back({linear ? FetchMode::linear : FetchMode::im2col, feed_of(1)});
  const int gap = static_cast<int>(reach(1) / window.strides[1]);
  for (const int height : {8, 2, 3, 4, 5}) {
    const int width = height == 8 ? 8 : (64 + gap) / height - gap;
    if (!takes_halo || (height != 8 && (width <= 8 || pools))) continue;
    PixelFetch fetch{FetchMode::halo, feed_of(sizes.taps), width, height, width + gap};
    fetch.plane_height = height + static_cast<int>(reach(0) / window.strides[0]);
    fetch.plane_bytes =
        static_cast<int>(round_up(int64_t{fetch.plane_width} * fetch.plane_height * fetch.feed.row_bytes, 128));
    fetch.patches_x = ceil_div(sizes.out_width, width);
    fetch.patches_y = ceil_div(sizes.out_height, height);
    fetch.feed.row_taps = static_cast<int>(window.kernel[1]);
    fetch.feed.m_tile_bytes = static_cast<int>(window.strides[0] * window.strides[1]) * fetch.plane_bytes;
    fetch.feed.overread = 1024;  // a patch's idle places
    fetch.feed.m_tiles = sizes.batch * fetch.patches_y * fetch.patches_x;
    fetches.push_back(fetch);
  }
  return fetches;
}

TensorMap input_map(const PixelFetch& fetch, const WgmmaTile& tile, const TensorCoreConv& conv) {
  const View& input = conv.step.input;
  const Window& window = conv.step.window;
  const int bytes = conv.operand_bytes();
  const int64_t row_channels = fetch.feed.row_bytes / bytes;
  TensorMap map{.element_bytes = bytes, .swizzle_bytes = fetch.feed.row_bytes, .sizes = {conv.sizes.channels}};
  int64_t extent = round_up(conv.sizes.channels * bytes, 16), pixel_stride = 0;
  for (int axis = 2; axis >= 0; --axis) {
    map.sizes.push_back(input.shape[axis]);
    map.strides.push_back(input.shape[axis] > 1 ? input.strides[axis] * bytes : extent);
    extent = map.strides.back() * input.shape[axis];
    if (pixel_stride == 0 && (input.shape[axis] > 1 || axis == 0)) pixel_stride = map.strides.back();
  }
  map.steps = {1, window.strides[1], window.strides[0], 1};
  map.box = {row_channels, int64_t{tile.all_m_tiles()} * 64};
  if (fetch.mode == FetchMode::linear) {
    map.sizes = {conv.sizes.channels, conv.sizes.pixels()};
    map.strides = {pixel_stride};
    map.steps = {1, 1};
  } else if (fetch.mode == FetchMode::halo) {
    map.box = {row_channels, fetch.plane_width * window.strides[1], fetch.plane_height * window.strides[0], 1};
  } else {
    for (const int axis : {1, 0}) {
      map.lower_corner.push_back(-window.pads_begin[axis]);
      map.upper_corner.push_back(window.pads_end[axis] - (window.kernel[axis] - 1) * window.dilations[axis]);
    }
  }
  return map;
}

/// Chunk by chunk of the channels, and tap by tap within each.
std::vector<WeightRow> wgmma_weight_rows(const WgmmaFeed& feed, const TensorCoreConv& conv) {
  const ConvSizes& sizes = conv.sizes;
  std::vector<WeightRow> rows;
  for (int64_t first = 0; first < sizes.channels; first += feed.row_bytes / conv.operand_bytes()) {
    for (int64_t tap = 0; tap < sizes.taps; ++tap) {
      const bool is_wide = static_cast<int>(rows.size()) < feed.wide_steps * feed.step_taps;
      const int64_t end = first + (is_wide ? feed.row_bytes : feed.tail_row_bytes) / conv.operand_bytes();
      WeightRow& row = rows.emplace_back();
      for (int64_t channel = first; channel < end; ++channel) {
        row.sources.push_back(channel < sizes.channels ? static_cast<int32_t>(channel * sizes.taps + tap) : -1);
      }
    }
  }
  return rows;
}

LaunchSpec wgmma_launch(const PixelFetch& fetch, const WgmmaConfig& config, TensorCoreConv& conv) {
  const int filters = config.tile.columns;
  const bool int8 = conv.operand == DataType::int8;
  KernelBuilder kernel(conv.context);
  kernel.tensor_map("input", conv.step.input, input_map(fetch, config.tile, conv));
  conv.add_epilogue(filters, filters, kernel);
  conv.add_weights(filters, filters, wgmma_weight_rows(config.feed, conv), kernel);
  const LaunchShape shape = config.add_to(kernel, {.int8 = int8, .e4m3 = is_float8(conv.operand)});
  kernel.constants({{"MODE", static_cast<int>(fetch.mode)},
                    {"PATCH_WIDTH", fetch.patch_width},
                    {"PATCH_HEIGHT", fetch.patch_height},
                    {"PLANE_WIDTH", fetch.plane_width},
                    {"PLANE_HEIGHT", fetch.plane_height},
                    {"PLANE_BYTES", fetch.plane_bytes}});
  kernel.divisor("patches_x", fetch.patches_x);
  kernel.divisor("patches_y", fetch.patches_y);
  kernel.direction();
  if (conv.fused.normalized) kernel.real("epsilon", conv.fused.normalized->epsilon);
  if (conv.next() != nullptr)
    kernel.code(wgmma_function(conv.next()->piece_width(), {.int8 = int8, .a_in_registers = true}));
  return kernel.finish("wgmma_conv.cuh", shape);
}

struct RankedConfig {
  double cost;
  const PixelFetch* fetch;
  WgmmaConfig config;

  auto family() const { return std::tuple(static_cast<int>(fetch->mode), config.tile.columns, config.grid.cluster()); }
};

/// The cheapest few of each family, without those that differ in name only.
std::vector<RankedConfig> most_promising(std::vector<RankedConfig> ranked) {
  constexpr size_t most = 96, most_of_family = 10;
  std::stable_sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) { return a.cost < b.cost; });
  std::set<std::array<int64_t, 10>> seen;
  std::multiset<std::tuple<int, int, int>> families;
  std::vector<RankedConfig> kept;
  for (const RankedConfig& each : ranked) {
    const auto& [feed, tile, grid, memory] = each.config;
    const bool has_idle_consumer = tile.consumers > ceil_div(grid.tiles, grid.persistent_blocks);
    if (families.count(each.family()) == most_of_family || (has_idle_consumer && !kept.empty())) continue;
    const bool is_new = seen.insert({static_cast<int>(each.fetch->mode), tile.columns, grid.cluster(), tile.consumers,
                                     tile.warpgroups, tile.m_tiles, memory.a_stages, memory.b_stages,
                                     grid.persistent_blocks, each.fetch->patch_width == 8 ? 1 : 0})
                            .second;
    if (!is_new) continue;
    families.insert(each.family());
    kept.push_back(each);
    if (kept.size() == most) break;
  }
  return kept;
}

}  // namespace

Declined offer_wgmma_conv(const FusedConv& fused, const StepContext& context, Candidates& candidates) {
  if (!context.gpu.has(Feature::wgmma)) return "";
  if (Declined obstacle = TensorCoreConv::obstacle(fused, context); !obstacle.empty()) return obstacle;
  const auto conv = std::make_shared<TensorCoreConv>(fused, context);
  if (!conv->has_aligned_pixels()) return "TMA needs pixels that start on a multiple of 16 bytes";

  const std::vector<PixelFetch> fetches = pixel_fetches(*conv);
  const auto wanted = context.wanted;
  std::vector<RankedConfig> ranked;
  for (const PixelFetch& fetch : fetches) {
    for (const WgmmaConfig& config : wgmma_configs(fetch.feed, *conv)) {
      if (!wanted.empty() && std::find(wanted.begin(), wanted.end(), config.name(fetch.name())) == wanted.end())
        continue;
      ranked.push_back({config.cost(*conv), &fetch, config});
    }
  }
  for (const RankedConfig& each : wanted.empty() ? most_promising(ranked) : ranked) {
    const auto make = [conv, fetch = *each.fetch, config = each.config] {
      return std::vector{wgmma_launch(fetch, config, *conv)};
    };
    const auto [mode, columns, cluster] = each.family();
    candidates.push_back({each.config.name(each.fetch->name()), conv->precision(), each.cost, make,
                          fmt::format("wgmma {} {} {}", mode, columns, cluster)});
  }
  return ranked.empty() ? "no wgmma tile fits the registers and shared memory" : "";
}

}  // namespace kiln::cuda
