#include "cuda/every_candidate.h"
#include "ops/attention.h"
#include "passes/optimize.h"
#include "plan/lower.h"
#include "support/cases.h"
#include "support/net.h"
#include "support/suite.h"

namespace kiln::test {
namespace {

std::string case_name(const ::testing::TestParamInfo<GraphCase>& info) { return info.param.name; }

class EveryCandidate : public ::testing::TestWithParam<GraphCase> {};

TEST_P(EveryCandidate, MatchTheReferenceInHalves) {
  KILN_NEEDS_GPU();
  check_every_candidate(GetParam().make(), {.half = true, .candidates = 3});
}

TEST_P(EveryCandidate, MatchTheReferenceInFloatsWithDynamicShapes) {
  KILN_NEEDS_GPU();
  check_every_candidate(GetParam().make(), {.half = false, .dynamic = true, .candidates = 2});
}

INSTANTIATE_TEST_SUITE_P(Suite, EveryCandidate, ::testing::ValuesIn(graph_suite()), case_name);

/// Layers between others, as a detector has them, so that they read and write halves in packs.
/// The large maps give every block several tiles, and the deep ones wrap the rings.
std::vector<GraphCase> inner_layers() {
  struct Layer {
    const char* name;
    Shape input;
    int64_t filters;
    Window window;
  };
  const std::vector<Layer> layers = {{"narrow", {3, 16, 181, 163}, 16, square_window(3)},
                                     {"narrow_stride_2", {2, 32, 211, 190}, 32, square_window(3, 2)},
                                     {"pointwise", {3, 80, 151, 133}, 80, square_window(1)},
                                     {"middle", {2, 80, 53, 61}, 80, square_window(3)},
                                     {"deep", {1, 320, 20, 19}, 128, square_window(3)},
                                     {"deep_stride_2", {2, 128, 21, 23}, 256, square_window(3, 2)},
                                     {"wide", {5, 264, 41, 39}, 264, square_window(1)}};
  std::vector<GraphCase> cases;
  for (const Layer& layer : layers) {
    cases.push_back({layer.name, [layer] {
                       Net net;
                       const ValueId x = net.relu(net.input(layer.input));
                       ValueId y = net.silu(net.conv(x, layer.filters, layer.window));
                       if (net.shape(y) == net.shape(x)) y = net.add(y, x);
                       return net.finish({net.conv(y, 8)});
                     }});
    cases.push_back({std::string("int8_") + layer.name, [layer] {
                       Net net;
                       const ValueId x = net.input(layer.input, DataType::int8);
                       const ValueId y = net.quantize(net.int8_conv(x, layer.filters, layer.window, 1, 11), 1.0 / 32);
                       return net.finish({net.int8_conv(y, 8, square_window(1))});
                     }});
  }
  // Every block has several tiles of queries, and its stages are refilled.
  cases.push_back(wired("attention", {9, 330, 16}, [](Net& net, ValueId x) -> Net::Values {
    const auto heads = [&] { return net.transpose(net.reshape(net.linear(x, 384), {9, 330, 12, 32}), {0, 2, 1, 3}); };
    return {net.linear(net.graph.add(Attention{0.5F}, {heads(), heads(), heads()}), 8)};
  }));
  // A LayerNorm joins the linear layer after it. The rows' means are not 0, and the last step of K is short.
  cases.push_back(wired("normalized", {3, 700, 16}, [](Net& net, ValueId x) -> Net::Values {
    const ValueId stream = net.add(net.linear(x, 200), net.scalar(1.5));
    const ValueId unit = net.graph.add(Normalize{{2}, 0.25F}, {stream});
    return {net.linear(net.add(net.linear(net.relu(net.linear(unit, 384)), 200), stream), 8)};
  }));
  // A fused pointwise convolution that takes a part of the results, which others read too.
  cases.push_back(wired("partly_fused", {2, 24, 37, 41}, [](Net& net, ValueId x) -> Net::Values {
    const ValueId both = net.layer(x, 80, 3);
    return {net.conv(net.cat({both, net.layer(net.slice(both, 1, {40, 40}), 128)}), 85, 3)};
  }));
  cases.push_back(wired("fused_in_runs", {2, 32, 24, 28}, [](Net& net, ValueId x) -> Net::Values {
    const ValueId head = net.reshape(net.conv(net.layer(x, 48, 3), 255), {2, 3, 85, 24, 28});
    return {net.sigmoid(net.transpose(head, {0, 1, 3, 4, 2}))};
  }));
  return cases;
}

Window halving() { return {{2, 2}, {2, 2}, {1, 1}, {0, 0}, {0, 0}}; }

/// Convolutions whose results are pooled, on maps with an odd row and column.
std::vector<GraphCase> pooled_layers() {
  const auto stem_and_rounded_up = [](Net& net, ValueId x) -> Net::Values {
    Window padded = halving();
    padded.pads_end = {1, 1};
    const ValueId first = net.pool(net.layer(x, 16, 3), halving());
    return {net.conv(net.pool(net.layer(first, 48, 3), padded), 8)};
  };
  const auto also_pointwise = [](Net& net, ValueId x) -> Net::Values {
    const ValueId wide = net.layer(net.relu(x), 128);
    return {net.conv(net.pool(wide, halving()), 8), net.conv(net.layer(wide, 64), 8, 3, 2)};
  };
  const auto one_of_two_siblings = [](Net& net, ValueId x) -> Net::Values {
    const ValueId input = net.relu(x), other = net.layer(input, 24), pooled = net.layer(input, 40);
    return {net.conv(net.cat({other, pooled}), 8, 3), net.conv(net.pool(pooled, halving()), 8)};
  };
  const auto int8 = [](Net& net, ValueId x) -> Net::Values {
    const ValueId y = net.quantize(net.int8_conv(x, 80, square_window(3, 2), 1, 11), 1.0 / 32);
    return {net.int8_conv(net.pool(y, halving()), 8, square_window(1))};
  };
  return {wired("stem_and_rounded_up", {2, 3, 75, 139}, stem_and_rounded_up),
          wired("also_pointwise", {3, 200, 45, 51}, also_pointwise),
          wired("one_of_two_siblings", {2, 32, 29, 23}, one_of_two_siblings),
          wired("int8", {2, 48, 45, 53}, int8, DataType::int8)};
}

class PooledLayers : public ::testing::TestWithParam<GraphCase> {};

TEST_P(PooledLayers, NeedNoLaunchForThePool) {
  KILN_NEEDS_NVRTC();
  for (const int sm : {75, 90}) {
    const auto backend = make_cuda_backend({.half = true}, {.target_sm = sm});
    const Plan plan = make_plan(optimize(GetParam().make()), backend->traits());
    const ExecutablePtr executable = backend->compile(plan, {.effort = 0});
    for (const LayerInfo& layer : executable->layers()) EXPECT_EQ(layer.op.find("Pool"), std::string::npos) << layer.op;
  }
}

INSTANTIATE_TEST_SUITE_P(Pooled, PooledLayers, ::testing::ValuesIn(pooled_layers()), case_name);

class InnerLayers : public ::testing::TestWithParam<GraphCase> {};

TEST_P(InnerLayers, MatchTheReference) {
  KILN_NEEDS_GPU();
  for (const bool dynamic : {false, true}) {
    check_every_candidate(GetParam().make(), {.dynamic = dynamic, .candidates = dynamic ? 3 : 6});
  }
}

TEST(Multicast, MatchesTheReference) {
  KILN_NEEDS_GPU();
  for (const Window& window : {square_window(1), square_window(3), square_window(3, 2)}) {
    Net net;
    const ValueId x = net.relu(net.input({3, window.kernel[0] == 1 ? 1096 : 136, 57, 61}));
    const Graph graph = net.finish({net.conv(net.relu(net.conv(x, 384, window)), 8)});
    for (const char* part : {"multicast=a", "multicast=b"})
      check_every_candidate(graph, {.candidates = 5, .named = part});
  }
}

TEST(LargeTiles, FetchTheirResidualLate) {
  KILN_NEEDS_GPU();
  Net net;
  const ValueId x = net.relu(net.input({2, 384, 57, 61}));
  const Graph graph = net.finish({net.conv(net.add(net.conv(x, 384), x), 8)});
  for (const char* part : {"3x64x192", "2x64x192"}) check_every_candidate(graph, {.candidates = 2, .named = part});
}

TEST(DepthwiseRows, MatchTheReference) {
  KILN_NEEDS_GPU();
  for (const Window& window : {square_window(3), square_window(3, 2), square_window(7)}) {
    Net net;
    const ValueId x = net.layer(net.input({2, 8, 23, 19}), 24), y = net.conv(x, 24, window, 24);
    const Graph graph = net.finish({net.conv(net.shape(y) == net.shape(x) ? net.add(y, x) : y, 8)});
    check_every_candidate(graph, {.candidates = 16, .named = "depthwise"});
  }
}

INSTANTIATE_TEST_SUITE_P(Large, InnerLayers, ::testing::ValuesIn(inner_layers()), case_name);
INSTANTIATE_TEST_SUITE_P(Pooled, InnerLayers, ::testing::ValuesIn(pooled_layers()), case_name);

}  // namespace
}  // namespace kiln::test
