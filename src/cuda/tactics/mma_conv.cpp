#include <algorithm>

#include "cuda/tactics/support.h"
#include "cuda/tactics/tensor_core.h"

namespace kiln::cuda {
namespace {

/// The instructions with which a warp multiplies.
enum class WarpProduct : uint8_t { mma, mma_fp16_sums, wmma, half2, dp4a };

struct WarpProductNames {
  const char *tactic, *macros;
};

WarpProductNames names_of(WarpProduct product) {
  static constexpr WarpProductNames names[] = {{"mma", ""},
                                               {"mma-fp16-sums", "#define FP16_SUMS\n"},
                                               {"wmma", "#define WMMA\n"},
                                               {"half2", "#define PACKED\n#define FP16_SUMS\n"},
                                               {"dp4a", "#define PACKED\n"}};
  return names[static_cast<size_t>(product)];
}

/// The fastest that the GPU has for that operand: two where only timing can tell.
std::vector<WarpProduct> warp_products(const Gpu& gpu, DataType operand) {
  const bool bytes = operand == DataType::int8;
  if (gpu.has(Feature::mma)) {
    if (bytes || gpu.fp16_sums == Fp16Sums::off) return {WarpProduct::mma};
    if (gpu.fp16_sums == Fp16Sums::on) return {WarpProduct::mma_fp16_sums};
    if (gpu.costs.fp32_sums_slowdown > 1) return {WarpProduct::mma, WarpProduct::mma_fp16_sums};
    return {WarpProduct::mma};
  }
  if (gpu.has(bytes ? Feature::int8_wmma : Feature::wmma)) return {WarpProduct::wmma};
  if (bytes && gpu.has(Feature::dp4a)) return {WarpProduct::dp4a};
  if (!bytes && gpu.has(Feature::half2) && gpu.fp16_sums != Fp16Sums::off) return {WarpProduct::half2};
  return {};
}

bool is_packed(WarpProduct product) { return product == WarpProduct::half2 || product == WarpProduct::dp4a; }

/// How a convolution is cut up for kernels/mma_conv.cuh.
struct MmaShape {
  WarpProduct product;
  int warps_down, m_tiles, warps_across, warp_filters, row_bytes;
  int stages = 2, steps = 0, blocks_per_sm = 1, table_at = 0, shared_bytes = 0;
  bool async = false;

  int pixels() const { return warps_down * m_tiles * 16; }
  int filters() const { return warps_across * warp_filters; }
  int threads() const { return warps_down * warps_across * 32; }
  int step_bytes() const { return (pixels() + filters()) * row_bytes; }
  /// wmma cannot read swizzled rows, so padding keeps them in different banks.
  int row_pitch() const { return product == WarpProduct::wmma ? row_bytes + 16 : row_bytes; }
  int stage_bytes() const { return (pixels() + filters()) * row_pitch(); }

  /// A lane's registers for sums and operands.
  int product_registers() const {
    const int sums = m_tiles * warp_filters / 2;
    if (product == WarpProduct::mma) return sums + 4 * m_tiles;
    if (product == WarpProduct::mma_fp16_sums) return sums + (row_bytes / 8 + 4) * m_tiles;
    return (product == WarpProduct::half2 ? 2 * sums : sums) + 8 * m_tiles + 8;
  }
};

int64_t tap_units(const TensorCoreConv& conv) { return ceil_div(conv.sizes.channels * conv.operand_bytes(), 16); }

int64_t blocks_of(const MmaShape& shape, const TensorCoreConv& conv) {
  const ConvSizes& sizes = conv.sizes;
  const int64_t pixels =
      conv.fused.pooling ? sizes.batch * round_up(sizes.out_height, 2) * round_up(sizes.out_width, 8) : sizes.pixels();
  return ceil_div(pixels, shape.pixels()) * conv.column_tiles(shape.filters());
}

bool fit(MmaShape& shape, const TensorCoreConv& conv) {
  const Gpu& gpu = conv.context.gpu;
  const int pass_rows = shape.threads() * 16 / shape.row_bytes;
  if (shape.pixels() % pass_rows != 0) return false;
  shape.async = gpu.has(Feature::cp_async) && conv.has_aligned_pixels();
  shape.steps = static_cast<int>(ceil_div(conv.sizes.taps * tap_units(conv) * 16, shape.row_bytes));
  const int in_flight = shape.async ? 0 : shape.step_bytes() / shape.threads() / 4;
  const int registers =
      shape.product_registers() + 3 * shape.pixels() / pass_rows + in_flight + conv.registers(shape.warp_filters);
  if (registers > 248) return false;

  const int table = conv.table_bytes(shape.filters());
  const int by_registers = std::min(65536 / (static_cast<int>(round_up(registers, 8)) * shape.threads()), 6);
  // Room for a second block comes before deeper stages: it hides the first one's start and epilogue.
  const int room = gpu.shared_per_multiprocessor / std::min(by_registers, 2) - 1024 - table;
  if (shape.async) shape.stages = std::clamp(room / shape.stage_bytes(), 2, shape.pixels() <= 64 ? 5 : 3);
  const int warp_bytes = std::max(conv.staging_bytes(), shape.product == WarpProduct::wmma ? wmma_scratch_bytes : 0);
  shape.table_at =
      std::max(std::min(shape.stages, shape.steps) * shape.stage_bytes(), warp_bytes * shape.threads() / 32);
  shape.shared_bytes = shape.table_at + table;
  shape.blocks_per_sm = std::clamp(gpu.shared_per_multiprocessor / (shape.shared_bytes + 1024), 1, by_registers);
  shape.blocks_per_sm = std::min(shape.blocks_per_sm, 1024 / shape.threads());
  return shape.shared_bytes <= gpu.shared_per_block;
}

/// A multiprocessor's cycles for a step of 16 pixels by 8 filters.
double product_cycles(const MmaShape& shape, const TensorCoreConv& conv) {
  constexpr double widening = 2;  // to add 128 halves to floats
  constexpr double packed_instructions = 16 * 8 * 8;
  const CostModel& c = conv.context.gpu.costs;
  const int depth = shape.row_bytes / 32;
  if (is_packed(shape.product)) {
    return depth * packed_instructions / c.lanes + (shape.product == WarpProduct::half2 ? 3 * widening : 0);
  }
  if (shape.product == WarpProduct::mma_fp16_sums) return depth * c.mma_instruction + widening;
  return depth * c.mma_instruction * (conv.operand == DataType::int8 ? 1 : c.fp32_sums_slowdown);
}

/// The bytes that shared memory delivers to a warp's registers in a step.
int operand_reads(const MmaShape& shape) {
  const int rows = shape.m_tiles * 16;
  // Without ldmatrix, several lanes read each row.
  if (is_packed(shape.product)) return (4 * rows + 8 * shape.warp_filters) * shape.row_bytes;
  return (shape.product == WarpProduct::wmma ? 2 : 1) * (rows + shape.warp_filters) * shape.row_bytes;
}

double cost_of(const MmaShape& shape, const TensorCoreConv& conv) {
  const Gpu& gpu = conv.context.gpu;
  const CostModel& c = gpu.costs;
  const int warps = shape.threads() / 32;
  const double tensor = product_cycles(shape, conv) * shape.pixels() * shape.filters() / 128;
  const double shared = (warps * operand_reads(shape) + shape.step_bytes()) / 128.0;
  const double copies =
      shape.step_bytes() / (conv.has_aligned_pixels() ? c.mma_aligned_copy_rate : c.mma_unaligned_copy_rate);
  const double step = four_norm({tensor, shared, copies});
  const double results = shape.pixels() * shape.filters();
  const double epilogue = results * (c.mma_result * conv.result_work() + c.mma_result_byte * conv.result_bytes());
  const double alone = c.mma_block + shape.steps * (step + c.mma_step + c.mma_load_latency / (shape.stages - 1)) +
                       epilogue * c.mma_epilogue_warps / warps;

  const int64_t sm_blocks = ceil_div(blocks_of(shape, conv), gpu.multiprocessors);
  const double traffic = static_cast<double>(conv.step.input.count() * conv.operand_bytes()) +
                         static_cast<double>(conv.sizes.pixels() * conv.sizes.filters) * conv.result_bytes();
  return c.mma_launch + four_norm({static_cast<double>(sm_blocks) * (shape.steps * step + epilogue),
                                   static_cast<double>(ceil_div(sm_blocks, shape.blocks_per_sm)) * alone,
                                   traffic / (c.dram_rate_per_sm * gpu.multiprocessors)});
}

std::vector<WeightRow> mma_weight_rows(const MmaShape& shape, const TensorCoreConv& conv) {
  const int64_t row_size = shape.row_bytes / conv.operand_bytes(),
                tap_size = tap_units(conv) * 16 / conv.operand_bytes();
  std::vector<WeightRow> rows(shape.steps, {.swizzled = shape.row_pitch() == shape.row_bytes});
  for (int64_t i = 0; i < shape.steps * row_size; ++i) {
    const int64_t tap = i / tap_size, channel = i % tap_size;
    const bool exists = tap < conv.sizes.taps && channel < conv.sizes.channels;
    rows[i / row_size].sources.push_back(exists ? static_cast<int32_t>(channel * conv.sizes.taps + tap) : -1);
  }
  return rows;
}

LaunchSpec mma_launch(const MmaShape& shape, TensorCoreConv& conv) {
  const Window& window = conv.step.window;
  const Shape zeros{0, 0};
  KernelBuilder kernel(conv.context);
  add_conv_input(conv.step, kernel);
  conv.add_epilogue(shape.filters(), shape.warp_filters, kernel);
  conv.add_weights(shape.filters(), shape.warp_filters, mma_weight_rows(shape, conv), kernel);
  kernel.constants({{"WARPS_DOWN", shape.warps_down},
                    {"M_TILES", shape.m_tiles},
                    {"ROW_BYTES", shape.row_bytes},
                    {"ROW_PITCH", shape.row_pitch()},
                    {"STEPS", shape.steps},
                    {"STAGES", shape.stages},
                    {"ASYNC", shape.async ? 1 : 0},
                    {"ALIGNED", conv.has_aligned_pixels() ? 1 : 0},
                    {"PADDED", window.pads_begin != zeros || window.pads_end != zeros ? 1 : 0},
                    {"BLOCKS_PER_SM", shape.blocks_per_sm},
                    {"TABLE_AT", shape.table_at}});
  if (conv.fused.pooling) {
    kernel.divisor("patches_x", ceil_div(conv.sizes.out_width, 8));
    kernel.divisor("patches_y", ceil_div(conv.sizes.out_height, 2));
  }
  kernel.code(names_of(shape.product).macros);
  kernel.direction();
  return kernel.finish("mma_conv.cuh", {{blocks_of(shape, conv), 1, 1}, shape.threads(), shape.shared_bytes});
}

void offer_mma_shapes(WarpProduct product, const std::shared_ptr<TensorCoreConv>& conv, Candidates& candidates) {
  // FP16 sums cost a little accuracy, so they are not taken for a gain that is within the model's error.
  const double handicap = product == WarpProduct::mma_fp16_sums ? 1.05 : 1;
  struct WarpLayout {
    int warps_down, m_tiles, warps_across;
  };
  constexpr WarpLayout layouts[] = {{2, 1, 2}, {4, 1, 1}, {2, 2, 2}, {4, 2, 1}, {2, 4, 2},
                                    {4, 4, 1}, {4, 2, 2}, {4, 4, 2}, {8, 1, 1}, {8, 2, 1}};
  for (const int filters : conv->tile_widths({16, 32, 48, 64, 80, 96, 128, 160})) {
    for (const WarpLayout& layout : layouts) {
      for (const int row_bytes : {64, 128}) {
        MmaShape shape{product,  layout.warps_down, layout.m_tiles, layout.warps_across, filters / layout.warps_across,
                       row_bytes};
        if (layout.warps_across > 1 && conv->needs_whole_rows()) continue;
        if (shape.warp_filters % 16 != 0 || !fit(shape, *conv)) continue;
        const std::string family = fmt::format("{} {}x{}", names_of(product).tactic, shape.pixels(), filters);
        candidates.push_back(
            {fmt::format("{} warps={}x{} depth={}", family, layout.warps_down, layout.warps_across, row_bytes),
             conv->precision(), handicap * cost_of(shape, *conv),
             [conv, shape] { return std::vector{mma_launch(shape, *conv)}; }, family});
      }
    }
  }
}

}  // namespace

Declined offer_mma_conv(const FusedConv& fused, const StepContext& context, Candidates& candidates) {
  constexpr int64_t least_packed_channels = 4;  // with fewer, padding each tap to 16 bytes undoes the gain
  if (Declined obstacle = TensorCoreConv::operand_obstacle(fused, context); !obstacle.empty()) return obstacle;
  const std::vector<WarpProduct> products = warp_products(context.gpu, fused.step.operand);
  if (products.empty()) return "the GPU multiplies that type no faster than FP32";
  if (fused.pointwise && !context.gpu.has(Feature::mma)) return "without mma.sync, no second convolution joins";
  if (is_packed(products[0]) && fused.step.input.shape[3] < least_packed_channels) return "it has too few channels";
  const auto conv = std::make_shared<TensorCoreConv>(fused, context);
  const size_t before = candidates.size();
  for (const WarpProduct product : products) offer_mma_shapes(product, conv, candidates);
  return candidates.size() > before ? "" : "no mma tile fits the registers and shared memory";
}

}  // namespace kiln::cuda
