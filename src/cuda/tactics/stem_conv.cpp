#include <algorithm>

#include "cuda/codegen/wgmma_code.h"
#include "cuda/tactics/tensor_core.h"

namespace kiln::cuda {
namespace {

/// How a convolution is cut up for kernels/stem_conv.cuh.
struct StemShape {
  int height, width;
  bool loads_ahead, warpgroups;
  int warp_filters = 0, filters = 0, threads = 128, blocks_per_sm = 1;
  int64_t window_pixels = 0, tiles_y = 0, tiles_x = 0, tiles = 0;
  int window_at = 0, table_at = 0, staging_at = 0, shared_bytes = 0;
};

int64_t steps_of(const TensorCoreConv& conv) { return ceil_div(conv.sizes.taps, 4); }

bool fit(StemShape& shape, const TensorCoreConv& conv) {
  const Window& window = conv.step.window;
  const auto extent = [&](int axis, int size) {
    return (size - 1) * window.strides[axis] + (window.kernel[axis] - 1) * window.dilations[axis] + 1;
  };
  const int64_t steps = steps_of(conv), filters = round_up(conv.sizes.filters, 16);
  shape.warp_filters = filters % 32 == 0 && steps <= 9 ? 32 : 16;
  if (shape.warpgroups) shape.warp_filters = static_cast<int>(filters <= 96 ? filters : 64);
  const int64_t columns = filters / shape.warp_filters;
  const int across = shape.warpgroups ? 1 : columns <= 4 ? static_cast<int>(columns) : 4;
  shape.filters = across * shape.warp_filters;
  if (across == 3) shape.threads = 192;
  shape.window_pixels = extent(0, shape.height) * extent(1, shape.width);
  const int64_t share = ceil_div(shape.window_pixels, shape.threads) * conv.sizes.channels;
  const int64_t held =
      shape.warpgroups ? 5 * steps + shape.warp_filters / 2 - 16 : steps * (shape.warp_filters / 4 + 1);
  const int64_t registers = held + (shape.loads_ahead ? share + 60 : std::max<int64_t>(share + 24, 56));
  if (registers > 224 || share > 48) return false;

  shape.tiles_y = ceil_div(conv.sizes.out_height, shape.height);
  shape.tiles_x = ceil_div(conv.sizes.out_width, shape.width);
  shape.tiles = conv.sizes.batch * shape.tiles_y * shape.tiles_x;
  shape.window_at = shape.warpgroups ? static_cast<int>(steps) * shape.filters * 32 : 0;
  shape.table_at = shape.window_at + static_cast<int>(round_up(shape.window_pixels * 8, 16));
  shape.staging_at = shape.table_at + conv.table_bytes(shape.filters);
  shape.shared_bytes = shape.staging_at + conv.staging_bytes() * shape.threads / 32;
  const Gpu& gpu = conv.context.gpu;
  shape.blocks_per_sm = std::min({static_cast<int>(65536 / (round_up(registers, 8) * shape.threads)),
                                  1024 / shape.threads, gpu.shared_per_multiprocessor / (shape.shared_bytes + 1024)});
  return shape.blocks_per_sm > 0 && shape.shared_bytes <= gpu.shared_per_block;
}

double cost_of(const StemShape& shape, const TensorCoreConv& conv) {
  const int64_t tiles = shape.tiles * ceil_div(conv.sizes.filters, shape.filters);
  const auto sm_tiles = static_cast<double>(ceil_div(tiles, conv.context.gpu.multiprocessors));
  const double results = shape.height * shape.width * shape.filters;
  const CostModel& c = conv.context.gpu.costs;
  const double step = shape.warpgroups ? c.stem_wgmma_step : c.stem_mma_step;
  const double tile = results * (c.stem_result + static_cast<double>(steps_of(conv)) * step) +
                      c.stem_pixel * static_cast<double>(shape.window_pixels);
  return c.stem_launch +
         sm_tiles * (tile + (shape.loads_ahead ? c.stem_prefetched_tile : c.stem_tile) / shape.blocks_per_sm);
}

LaunchSpec stem_launch(const StemShape& shape, TensorCoreConv& conv) {
  const ConvSizes& sizes = conv.sizes;
  std::vector<WeightRow> rows(steps_of(conv), {.swizzled = shape.warpgroups});
  for (int64_t i = 0; i < steps_of(conv) * 16; ++i) {
    // A lane's four halves are places 2q, 2q + 1, 2q + 8 and 2q + 9 of a product, which wgmma reads in that order.
    const int64_t tap = shape.warpgroups ? i / 16 * 4 + i % 8 / 2 : i / 4;
    const int64_t channel = shape.warpgroups ? i % 16 / 8 * 2 + i % 2 : i % 4;
    const bool exists = tap < sizes.taps && channel < sizes.channels;
    rows[i / 16].sources.push_back(exists ? static_cast<int32_t>(channel * sizes.taps + tap) : -1);
  }
  const int64_t filter_tiles = ceil_div(sizes.filters, shape.filters);
  KernelBuilder kernel(conv.context);
  add_conv_input(conv.step, kernel);
  conv.add_epilogue(shape.filters, shape.warp_filters, kernel);
  conv.add_weights(shape.filters, shape.warp_filters, std::move(rows), kernel);
  kernel.constants({{"TILE_HEIGHT", shape.height},
                    {"TILE_WIDTH", shape.width},
                    {"THREADS", shape.threads},
                    {"BLOCKS_PER_SM", shape.blocks_per_sm},
                    {"LOADS_AHEAD", shape.loads_ahead ? 1 : 0},
                    {"WINDOW_AT", shape.window_at},
                    {"TABLE_AT", shape.table_at},
                    {"STAGING_AT", shape.staging_at}});
  if (shape.warpgroups) kernel.code("#define WARPGROUPS\n" + wgmma_function(shape.filters, {.a_in_registers = true}));
  kernel.size("tiles", shape.tiles);
  kernel.divisor("tiles_y", shape.tiles_y);
  kernel.divisor("tiles_x", shape.tiles_x);
  const Launch::Persistence persistence{0, shape.blocks_per_sm, static_cast<int32_t>(shape.tiles)};
  return kernel.finish("stem_conv.cuh", {{1, filter_tiles, 1}, shape.threads, shape.shared_bytes, persistence});
}

}  // namespace

Declined offer_stem_conv(const FusedConv& fused, const StepContext& context, Candidates& candidates) {
  constexpr int64_t most_channels = 4, most_filters = 4096;
  if (fused.step.input.shape[3] > most_channels || fused.step.weights.shape()[0] > most_filters) return "";
  if (fused.pointwise) return "the stem kernel takes no second convolution";
  if (Declined obstacle = TensorCoreConv::obstacle(fused, context); !obstacle.empty()) return obstacle;
  const auto conv = std::make_shared<TensorCoreConv>(fused, context, true);
  for (const auto& [height, width] : {std::pair{2, 32}, {4, 32}, {8, 32}, {4, 64}, {8, 64}, {16, 64}}) {
    for (int variant = 0; variant < (context.gpu.has(Feature::wgmma) ? 4 : 2); ++variant) {
      StemShape shape{height, width, variant % 2 == 0, variant >= 2};
      if (!fit(shape, *conv)) continue;
      const std::string family = shape.warpgroups ? "stem wgmma" : "stem mma";
      candidates.push_back({fmt::format("{} {}x{}{}", family, height, width, shape.loads_ahead ? " ahead" : ""),
                            conv->precision(), cost_of(shape, *conv),
                            [conv, shape] { return std::vector{stem_launch(shape, *conv)}; }, family});
    }
  }
  return "";
}

}  // namespace kiln::cuda
