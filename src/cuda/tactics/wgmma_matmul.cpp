#include <algorithm>

#include "cuda/tactics/matrix_stack.h"
#include "cuda/tactics/product.h"
#include "cuda/tactics/wgmma_config.h"

namespace kiln::cuda {
namespace {

constexpr int step_depth = 64;

struct WgmmaOperand {
  WgmmaOperand(const Product& product, const View& view)
      : transposed(product.line_axis(view) == product.outer), stack(as_stack(view)) {
    if (!transposed) return;
    std::swap(stack.shape[stack_rank - 2], stack.shape[stack_rank - 1]);
    std::swap(stack.strides[stack_rank - 2], stack.strides[stack_rank - 1]);
  }

  bool transposed;  ///< whether its depth runs down the rows in memory
  View stack;
};

LaunchSpec make_wgmma_matmul(const Product& product, const WgmmaConfig& config, const StepContext& context) {
  KernelBuilder kernel(context);
  const WgmmaOperand a(product, product.a), b(product, product.b);
  add_stack_shape(product.output.shape, kernel);
  add_stack_copy("left", a.stack, 64, 2 * step_depth, kernel);
  add_stack_copy("right", b.stack, b.transposed ? step_depth : config.tile.columns, 2 * step_depth, kernel);
  OperatorEpilogue(product.step, context).add_to(config.tile.columns, kernel);
  kernel.constants({{"A_TRANSPOSED", a.transposed ? 1 : 0}, {"B_TRANSPOSED", b.transposed ? 1 : 0}});
  kernel.divisor("matrix_m_tiles", config.feed.m_tiles / product.matrices());
  kernel.direction();
  return kernel.finish("wgmma_matmul.cuh",
                       config.add_to(kernel, {.a_transposed = a.transposed, .b_transposed = b.transposed}));
}

}  // namespace

void offer_wgmma_matmul(const Product& product, const StepContext& context, Candidates& candidates) {
  // The main loop compiles in the depth and the columns, and either may follow a picture's size.
  if (!context.gpu.has(Feature::wgmma) || context.dynamic || product.a.rank() > stack_rank) return;
  const WgmmaOperand a(product, product.a), b(product, product.b);
  if (!suits_tma(context.plan, a.stack) || !suits_tma(context.plan, b.stack)) return;
  const OperatorEpilogue epilogue(product.step, context);
  for (const int m_tiles : {1, 2}) {
    WgmmaFeed feed(2 * round_up(product.depth(), step_depth), 1, 1);
    feed.m_tiles = product.matrices() * round_up(ceil_div(product.rows(), 64), m_tiles);  // a tile lies in one matrix
    feed.input_bytes = 2 * (product.a.count() + product.b.count());
    feed.results = product.output.count();
    feed.has_weights = false;
    for (const WgmmaConfig& config : wgmma_configs(feed, epilogue)) {
      if (config.tile.all_m_tiles() != m_tiles || (b.transposed && config.tile.columns % 64 != 0)) continue;
      candidates.push_back(
          {config.name(" matmul"), "fp16", config.cost(epilogue),
           [&context, product, config] { return std::vector{make_wgmma_matmul(product, config, context)}; },
           fmt::format("wgmma {}", config.tile.columns), -1});
    }
  }
}

}  // namespace kiln::cuda
