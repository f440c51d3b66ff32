#include "ops/matmul.h"

#include <algorithm>

#include "cuda/codegen/epilogue.h"
#include "cuda/tactics/fma_tile.h"
#include "cuda/tactics/product.h"
#include "cuda/tactics/support.h"

namespace kiln::cuda {
namespace {

/// What matmul_operands.cuh needs.
void add_product_operands(const Product& product, int tile_m, int tile_n, KernelBuilder& kernel) {
  const std::vector<int> batch_axes = other_axes(product.output.rank(), {product.outer, product.inner});
  std::vector<View> tracks{only_axes(product.output, batch_axes)};
  for (const auto& [name, letter, view] : {std::tuple{"a", 'A', product.a}, {"b", 'B', product.b}}) {
    std::vector<int> broadcast;
    std::copy_if(batch_axes.begin(), batch_axes.end(), std::back_inserter(broadcast),
                 [&shape = view.shape](int axis) { return shape[axis] == 1; });
    tracks.push_back(held_along(only_axes(view, batch_axes), broadcast, tracks[0].shape));
    kernel.alias(fmt::format("Type{}", letter), device_type(kernel.context().plan.type(view)));
    kernel.constant(fmt::format("{}_ALONG_DEPTH", letter), product.line_axis(view) == product.inner ? 1 : 0);
    kernel.pointer(name, view);
    kernel.size(fmt::format("{}_outer", name), view.strides[product.outer]);
    kernel.size(fmt::format("{}_depth", name), view.strides[product.inner]);
  }
  Walk(tracks).write("matrix", kernel);
  if (product.step.stores.empty()) kernel.pointer("output", product.output);
  if (!product.step.stores.empty()) add_stores(product.step, kernel);
  kernel.size("output_row", product.output.strides[product.outer]);
  kernel.size("output_column", product.output.strides[product.inner]);
  kernel.size("rows", product.rows());
  kernel.size("columns", product.columns());
  kernel.size("depth", product.depth());
  kernel.divisor("row_tiles", ceil_div(product.rows(), tile_m));
  kernel.divisor("column_tiles", ceil_div(product.columns(), tile_n));
}

LaunchSpec make_tiled_matmul(const Product& product, const FmaTile& tile, const StepContext& context) {
  KernelBuilder kernel(context);
  tile.add_to(kernel);
  add_product_operands(product, tile.m, tile.n, kernel);
  kernel.alias("Accumulator", is_float(context.plan.type(product.a)) ? "float" : "uint32_t");
  return kernel.finish("matmul_tiled.cuh",
                       {.grid = {product.blocks(tile.m, tile.n), 1, 1}, .threads = FmaTile::threads});
}

struct MatMulTile {
  static constexpr int threads = 128;
  int m, n, k;
};

LaunchSpec make_mma_matmul(const Product& product, const MatMulTile& tile, const StepContext& context) {
  KernelBuilder kernel(context);
  kernel.constant("THREADS", MatMulTile::threads);
  kernel.constant("TILE_M", tile.m);
  kernel.constant("TILE_N", tile.n);
  kernel.constant("TILE_K", tile.k);
  add_product_operands(product, tile.m, tile.n, kernel);
  if (!context.gpu.has(Feature::mma)) kernel.code("#define WMMA\n");
  kernel.check_range();  // one operand may be rounded here
  kernel.size("a_packed", packs_along(product.a, product.line_axis(product.a), 8) ? 1 : 0);
  kernel.size("b_packed", packs_along(product.b, product.line_axis(product.b), 8) ? 1 : 0);
  kernel.size("output_packed", stores_packs(product.step) ? 1 : 0);
  return kernel.finish("matmul_mma.cuh",
                       {.grid = {product.blocks(tile.m, tile.n), 1, 1}, .threads = MatMulTile::threads});
}

double mma_matmul_cycles(const Product& product, const MatMulTile& tile, const Gpu& gpu) {
  constexpr double loads_per_cycle = 16, results_per_cycle = 8;
  const auto waves = static_cast<double>(ceil_div(product.blocks(tile.m, tile.n), gpu.multiprocessors));
  const double step = std::max(waves * tile.k * (tile.m + tile.n) / loads_per_cycle, load_cycles);
  return static_cast<double>(ceil_div(product.depth(), tile.k)) * step + waves * tile.m * tile.n / results_per_cycle;
}

}  // namespace

void offer_matmul(const OpStep& step, const StepContext& context, Candidates& candidates) {
  if (step.op.as<MatMul>() == nullptr) return;
  const Product product(step);
  const DataType a = context.plan.type(product.a), b = context.plan.type(product.b);
  if (size_of(a) > sizeof(float)) return;
  // Two FP32 operands stay FP32: the plan has found that they need the range.
  if (context.gpu.has(Feature::wmma) && (a == DataType::float16 || b == DataType::float16)) {
    offer_wgmma_matmul(product, context, candidates);
    const char* const tactic = context.gpu.has(Feature::mma) ? "mma-matmul" : "wmma-matmul";
    for (const MatMulTile tile : {MatMulTile{32, 32, 128}, {64, 64, 32}, {64, 64, 64}, {128, 64, 32}}) {
      candidates.push_back(single_launch(fmt::format("{} {}x{}x{}", tactic, tile.m, tile.n, tile.k), "fp16",
                                         mma_matmul_cycles(product, tile, context.gpu),
                                         [&, product, tile] { return make_mma_matmul(product, tile, context); }));
    }
    return;
  }
  for (const FmaTile& tile : fma_tiles()) {
    if (tile.m != tile.n) continue;
    candidates.push_back(
        single_launch(fmt::format("tiled-matmul {}x{}", tile.m, tile.n), "fp32",
                      tile.estimated_cycles(product.blocks(tile.m, tile.n), product.depth(), context.gpu),
                      [&, product] { return make_tiled_matmul(product, tile, context); }));
  }
}

}  // namespace kiln::cuda
