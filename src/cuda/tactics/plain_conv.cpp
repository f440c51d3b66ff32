#include <algorithm>

#include "cuda/codegen/epilogue.h"
#include "cuda/tactics/fma_tile.h"
#include "cuda/tactics/support.h"
#include "plan/stores.h"

namespace kiln::cuda {
namespace {

constexpr int input_channel_axis = 3;

struct GroupSizes : ConvSizes {
  explicit GroupSizes(const ConvStep& step)
      : ConvSizes(step), group_channels(channels / step.groups), group_filters(filters / step.groups) {}

  int64_t depth() const { return taps * group_channels; }
  bool depthwise() const { return group_channels == 1 && group_filters == 1; }

  int64_t group_channels, group_filters;
};

bool sums_integers(const ConvStep& step) { return step.weights.type() == DataType::int8; }

/// Halves are widened before they are multiplied.
std::string plain_precision(const ConvStep& step) { return sums_integers(step) ? "int8" : "fp32"; }

/// In the layout of conv_plain.cuh, with `rows` rows of taps and channels, and the sums' type.
Constant plain_weights(const ConvStep& step, int64_t rows, int64_t group_pitch) {
  const GroupSizes sizes(step);
  const Tensor& weights = step.weights;
  const int64_t pitch = step.groups * group_pitch;
  const DataType type = sums_integers(step) ? DataType::int32 : DataType::float32;
  const auto make = [=] {
    const Tensor wide = converted(weights, type);
    std::string packed(rows * pitch * sizeof(float), 0);
    const char* from = wide.data<char>();
    for (int64_t filter = 0; filter < sizes.filters; ++filter) {
      const int64_t column = filter / sizes.group_filters * group_pitch + filter % sizes.group_filters;
      for (int64_t i = 0; i < sizes.depth(); ++i, from += sizeof(float)) {
        const int64_t row = i % sizes.taps * sizes.group_channels + i / sizes.taps;
        std::memcpy(&packed[(row * pitch + column) * sizeof(float)], from, sizeof(float));
      }
    }
    return Blob::from(std::move(packed));
  };
  const std::string key = fmt::format("plain {} {} {} {} {}", digest_of(weights.data(), weights.bytes()).hex(),
                                      to_string(type_of(weights)), step.groups, rows, group_pitch);
  return {digest_of(key), rows * pitch * static_cast<int64_t>(sizeof(float)), make};
}

struct PackWidths {
  int64_t input, output;
};

/// What conv_plain.cuh needs.
KernelBuilder plain_kernel(const ConvStep& step, const StepContext& context, PackWidths widths, int64_t weight_rows,
                           int64_t group_pitch) {
  KernelBuilder kernel(context);
  const DataType sum = sums_integers(step) ? DataType::int32 : DataType::float32;
  add_conv_geometry(step, kernel);
  add_stores(step.stores, step.weights.shape()[0], kernel);
  add_conv_input(step, kernel);
  kernel.alias("Accumulator", device_type(sum));
  kernel.constant("INPUT_WIDTH", widths.input);
  kernel.constant("OUTPUT_WIDTH", widths.output);
  kernel.constant("GROUP_PITCH", group_pitch);
  kernel.pointer("weights", sum, plain_weights(step, weight_rows, group_pitch));
  kernel.pointer("bias", step.bias);
  if (sums_integers(step)) kernel.pointer("scale", step.scale);
  return kernel;
}

/// The widest pack, up to `most`, that divides `channels` and that the input can be read in.
int64_t input_width(const ConvStep& step, int64_t channels, int64_t most) {
  while (channels % most != 0 || !packs_along(step.input, input_channel_axis, most)) most /= 2;
  return most;
}

/// Likewise for `filters` and the stores.
int64_t output_width(const ConvStep& step, int64_t filters, int64_t most) {
  while (filters % most != 0) most /= 2;
  return store_pattern(step.stores, filter_count(step)) == StorePattern::packs ? most : 1;
}

LaunchSpec make_tiled_conv(const ConvStep& step, const StepContext& context, const FmaTile& tile) {
  const GroupSizes sizes(step);
  const PackWidths widths{input_width(step, sizes.group_channels, 4) == 4 ? 4 : 1,
                          output_width(step, sizes.group_filters, 4)};
  KernelBuilder kernel =
      plain_kernel(step, context, widths, round_up(sizes.depth(), FmaTile::deepest), round_up(sizes.group_filters, 4));
  tile.add_to(kernel);
  kernel.constant("DOWN_COLUMNS", store_pattern(step.stores, filter_count(step)) == StorePattern::pixels ? 1 : 0);
  const int64_t blocks = step.groups * tile.blocks(sizes.pixels(), sizes.group_filters);
  return kernel.finish("conv_tiled.cuh", {.grid = {blocks, 1, 1}, .threads = FmaTile::threads});
}

struct DirectConfig {
  PackWidths widths;
  int64_t rows, pixels;

  int64_t threads(const ConvSizes& sizes) const {
    return sizes.batch * ceil_div(sizes.out_height, rows) * ceil_div(sizes.out_width, pixels) *
           (sizes.filters / widths.output);
  }
  int64_t results() const { return rows * pixels * widths.output; }
  int64_t span(const Window& window) const {
    return (pixels - 1) * window.strides[1] + (window.kernel[1] - 1) * window.dilations[1] + 1;
  }
};

PackWidths direct_widths(const ConvStep& step, int64_t most) {
  const GroupSizes sizes(step);
  if (!sizes.depthwise())
    return {input_width(step, sizes.group_channels, 4), output_width(step, sizes.group_filters, most)};
  const int64_t width = input_width(step, sizes.channels, output_width(step, sizes.filters, most));
  return {width, width};
}

LaunchSpec make_direct(const ConvStep& step, const StepContext& context, const DirectConfig& config) {
  constexpr int threads = 128;
  const GroupSizes sizes(step);
  KernelBuilder kernel = plain_kernel(step, context, config.widths, sizes.depth(), sizes.group_filters);
  kernel.constants({{"ROWS", config.rows}, {"PIXELS", config.pixels}, {"THREADS", threads}});
  kernel.divisor("bands", ceil_div(sizes.out_height, config.rows));
  kernel.divisor("runs", ceil_div(sizes.out_width, config.pixels));
  return kernel.finish("conv_direct.cuh",
                       {.grid = {ceil_div(config.threads(sizes), threads), 1, 1}, .threads = threads});
}

double direct_cycles(const ConvStep& step, const DirectConfig& config, const Gpu& gpu) {
  constexpr double load_cost = 8, result_cost = 10, setup_cost = 40, cycles_per_instruction = 3;
  const GroupSizes sizes(step);
  const int64_t rows = (step.window.kernel[0] + (config.rows - 1) * step.window.strides[0]) *
                       ceil_div(sizes.group_channels, config.widths.input);
  const int64_t loads = rows * std::min(config.span(step.window), config.pixels * step.window.kernel[1]);
  const int64_t results = config.results();
  const double instructions = static_cast<double>(results * sizes.depth() + loads * config.widths.input) +
                              load_cost * static_cast<double>(loads + sizes.depth()) +
                              result_cost * static_cast<double>(results) + setup_cost;
  // Eight channels' weights take two loads each, and registers that further warps would hide those with.
  const double slowdown = sizes.depthwise() && config.widths.output == 8 ? 1.2 : 1;
  return load_cycles +
         slowdown * (cycles_per_instruction * instructions + issue_cycles(gpu, config.threads(sizes), instructions));
}

void offer_tiled_conv(const ConvStep& step, const StepContext& context, Candidates& candidates) {
  const GroupSizes sizes(step);
  for (const FmaTile& tile : fma_tiles()) {
    // Narrow tiles are for narrow layers, and deep ones for small maps.
    const bool too_wide = tile.n > 16 && tile.n >= 2 * sizes.group_filters;
    const bool too_narrow = tile.m > 64 && tile.n < 64 && 3 * tile.n < sizes.group_filters;
    if (too_wide || too_narrow) continue;
    const int64_t blocks = step.groups * tile.blocks(sizes.pixels(), sizes.group_filters);
    candidates.push_back(single_launch(fmt::format("tiled {}x{}", tile.m, tile.n), plain_precision(step),
                                       tile.estimated_cycles(blocks, sizes.depth(), context.gpu),
                                       [&] { return make_tiled_conv(step, context, tile); }));
  }
}

void offer_direct_conv(const ConvStep& step, const StepContext& context, Candidates& candidates) {
  constexpr int64_t most_group_filters = 16, longest_span = 128, most_taps_in_row = 32;
  const GroupSizes sizes(step);
  if (sizes.group_filters > most_group_filters || step.window.kernel[1] > most_taps_in_row) return;
  const int64_t widest = direct_widths(step, context.plan.type(step.input) == DataType::float32 ? 4 : 8).output;
  const auto offer = [&](const DirectConfig& config) {
    if (config.span(step.window) > longest_span) return;
    const std::string name =
        fmt::format("{} {}{}x{}", sizes.depthwise() ? "depthwise" : "direct",
                    config.rows > 1 ? fmt::format("{}x", config.rows) : "", config.pixels, config.widths.output);
    candidates.push_back(single_launch(name, plain_precision(step), direct_cycles(step, config, context.gpu),
                                       [&, config] { return make_direct(step, context, config); }));
  };
  for (int64_t width = widest; width >= std::min<int64_t>(widest, 4); width /= 2) {
    for (const int64_t pixels : {1, 2, 4}) offer({direct_widths(step, width), 1, pixels});
  }

  // Several rows are unrolled whole, so their code must stay small, and their weights in registers.
  constexpr int64_t most_products = 3200, most_registers = 150;
  if (!sizes.depthwise() || step.window.dilations != Shape{1, 1}) return;
  for (const auto& [rows, pixels, width] : {std::array<int64_t, 3>{2, 2, 8},
                                            {2, 2, 4},
                                            {2, 4, 4},
                                            {4, 2, 4},
                                            {4, 4, 4},
                                            {2, 5, 4},
                                            {2, 4, 2},
                                            {4, 4, 2},
                                            {4, 5, 2},
                                            {4, 8, 2}}) {
    const DirectConfig config{{width, width}, rows, pixels};
    const int64_t weights = std::min(rows, step.window.kernel[0]) * step.window.kernel[1];
    if (width <= widest && config.results() * sizes.taps <= most_products &&
        config.results() + (weights + config.span(step.window)) * width <= most_registers)
      offer(config);
  }
}

}  // namespace

Declined offer_plain_conv(const FusedConv& fused, const StepContext& context, Candidates& candidates) {
  if (fused.forwarded) return fused.step.groups > 1 ? "" : "in FP32 a convolution runs alone";
  offer_tiled_conv(fused.step, context, candidates);
  offer_direct_conv(fused.step, context, candidates);
  return "";
}

}  // namespace kiln::cuda
