// Passes and plans must compute what the graph does.

#include <gtest/gtest.h>

#include "graph/evaluate.h"
#include "passes/optimize.h"
#include "plan/lower.h"
#include "plan/print.h"
#include "plan/reference.h"
#include "plan/traits.h"
#include "plan/verify.h"
#include "support/close.h"
#include "support/random.h"
#include "support/suite.h"

namespace kiln::test {
namespace {

void expect_agreement(const Graph& graph) {
  const std::vector<Tensor> inputs = random_inputs(graph);
  const std::vector<Tensor> expected = evaluate(graph, inputs);
  const auto check = [&](const Graph& source, const PlanTraits& traits) {
    const Plan plan = make_plan(source, traits);
    ASSERT_NO_THROW(verify_plan(plan, traits)) << to_string(plan);
    const double tolerance = traits.half ? half_tolerance : float_tolerance;
    ASSERT_TRUE(all_close(run_reference(plan, inputs), expected, tolerance)) << to_string(plan);
  };
  check(graph, cpu_traits);
  const Graph optimized = optimize(graph);
  ASSERT_TRUE(all_close(evaluate(optimized, inputs), expected));
  for (const PlanTraits& traits : {cpu_traits, gpu_traits, coarse_traits}) check(optimized, traits);
}

class Suite : public ::testing::TestWithParam<GraphCase> {};

TEST_P(Suite, AgreesWithTheEvaluator) { expect_agreement(GetParam().make()); }

INSTANTIATE_TEST_SUITE_P(Plans, Suite, ::testing::ValuesIn(graph_suite()), ::testing::PrintToStringParamName());

// --gtest_random_seed=N tries other graphs.
TEST(RandomGraphs, AgreeWithTheEvaluator) {
  constexpr uint64_t count = 400;
  const uint64_t first = GTEST_FLAG_GET(random_seed) * count;
  for (uint64_t seed = first; seed < first + count && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    expect_agreement(random_graph(seed));
  }
}

}  // namespace
}  // namespace kiln::test
