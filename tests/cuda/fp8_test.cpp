#include <gtest/gtest.h>

#include <algorithm>

#include "cuda/every_candidate.h"
#include "cuda/fp8_products.h"
#include "passes/optimize.h"
#include "plan/lower.h"
#include "synthetic/fp8_layer.h"

namespace kiln::test {
namespace {

Graph fp8_graph(const Shape& input, int64_t filters, int64_t kernel, int64_t stride = 1) {
  synthetic::Net net;
  return net.finish(
      {net.silu(synthetic::fp8_conv(net, net.input(input), filters, synthetic::square_window(kernel, stride)))});
}

bool multiplies_in_fp8(const Graph& graph, int sm = 90, bool half = true, bool dynamic = false) {
  const Plan plan =
      cuda::with_fp8_products(make_plan(optimize(graph), cuda_plan_traits(half)), cuda::typical_gpu(sm), dynamic);
  return std::ranges::any_of(plan.buffers, [](const Buffer& buffer) { return is_float8(buffer.type); });
}

TEST(Fp8, IsChosenOnlyWhereItSuits) {
  const Graph large = fp8_graph({8, 1024, 32, 32}, 256, 1);
  EXPECT_TRUE(multiplies_in_fp8(large));
  EXPECT_FALSE(multiplies_in_fp8(large, 86));
  EXPECT_FALSE(multiplies_in_fp8(large, 90, false));
  EXPECT_FALSE(multiplies_in_fp8(fp8_graph({8, 128, 32, 32}, 128, 1)));
  EXPECT_FALSE(multiplies_in_fp8(fp8_graph({8, 1032, 32, 32}, 256, 1)));  // its pixels would not be aligned
}

TEST(Fp8, CandidatesMatchTheReference) {
  KILN_NEEDS_GPU();
  for (const Graph& graph : {fp8_graph({1, 848, 15, 19}, 152, 1), fp8_graph({2, 144, 9, 11}, 96, 3),
                             fp8_graph({1, 128, 15, 13}, 104, 3, 2)}) {
    ASSERT_TRUE(multiplies_in_fp8(graph, 90, true, true));
    check_every_candidate(graph, {.candidates = 3});
  }
}

}  // namespace
}  // namespace kiln::test
