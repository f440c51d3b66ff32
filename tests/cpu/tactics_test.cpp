#include <algorithm>
#include <cmath>
#include <functional>

#include "cpu/backend.h"
#include "cpu/every_tactic.h"
#include "cpu/isa.h"
#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "passes/optimize.h"
#include "plan/lower.h"
#include "support/net.h"
#include "support/suite.h"

namespace kiln::test {
namespace {

std::set<std::string> check(const Graph& graph, double tolerance = float_tolerance) {
  return check_every_tactic(cpu_plan(graph), random_inputs(graph), tolerance);
}

Shape random_pair(Random& random, int64_t low, int64_t high) {
  return {random.integer(low, high), random.integer(low, high)};
}

class Tactics : public ::testing::TestWithParam<GraphCase> {};

TEST_P(Tactics, MatchTheReference) { check(GetParam().make()); }

TEST_P(Tactics, MatchTheReferenceInBFloat16) {
  const Graph graph = GetParam().make();
  const Plan plan = bfloat16_plan(graph);
  if (std::ranges::count(plan.buffers, DataType::bfloat16, &Buffer::type) == 0) return;
  check_every_tactic(plan, random_inputs(graph), half_tolerance);
}

INSTANTIATE_TEST_SUITE_P(Suite, Tactics, ::testing::ValuesIn(graph_suite()),
                         [](const auto& info) { return info.param.name; });

TEST(Kernels, MatchTheReferenceOnRandomGraphs) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    check(random_graph(seed));
  }
}

TEST(Kernels, TakeAnyWindow) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto two = std::bind_front(random_pair, std::ref(random));
    const Window window{two(1, 3), two(1, 3), random.chance(0.5) ? two(1, 5) : two(1, 1), two(0, 3), two(0, 3)};
    const int64_t groups = random.pick<int64_t>({1, 1, 2, 6, 19});
    const int64_t channels = groups * random.integer(1, 20 / groups);
    const int64_t filters = groups * random.integer(1, groups == 1 ? 70 : 20 / groups);
    const bool is_int8 = random.chance(0.4);
    Net net;
    const ValueId x = net.input({random.integer(1, 2), channels, random.integer(11, 14), random.integer(11, 24)},
                                is_int8 ? DataType::int8 : DataType::float32);
    const auto zero = static_cast<int>(random.integer(-128, 127));
    check(
        net.finish({is_int8 ? net.int8_conv(x, filters, window, groups, zero) : net.conv(x, filters, window, groups)}));
  }
}

TEST(Kernels, AmxTakesAnyWindowAndAnyNumberOfChannels) {
  for (uint64_t seed = 0; seed < 36; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto two = std::bind_front(random_pair, std::ref(random));
    const bool is_pointwise = seed % 3 == 0, is_int8 = seed % 2 == 0;
    const Window window = is_pointwise
                              ? square_window(1)
                              : Window{two(1, 3), two(1, 3), two(1, random.chance(0.3) ? 3 : 1), two(0, 2), two(0, 2)};
    const int64_t channels = random.chance(0.5) ? 8 * random.integer(1, is_pointwise ? 20 : 5) : random.integer(5, 37);
    const int64_t filters = random.integer(1, 100);
    Net net;
    const ValueId x = net.input({random.integer(1, 2), channels, random.integer(7, 9), random.integer(7, 19)},
                                is_int8 ? DataType::int8 : DataType::float32);
    const auto zero = static_cast<int>(random.integer(-128, 127));
    const Graph graph =
        net.finish({is_int8 ? net.int8_conv(x, filters, window, 1, zero) : net.conv(x, filters, window)});
    // The result is float32, so nothing but the order of the sums differs.
    EXPECT_TRUE(check_every_tactic(bfloat16_plan(graph), random_inputs(graph)).contains("amx"));
  }
}

TEST(Kernels, AmxTakesBlocksOfLongRowsAndSlicesOfWiderBuffers) {
  Net net;
  const ValueId wide = net.layer(net.input({1, 5, 6, 150}), 96);
  const ValueId part = net.slice(wide, 1, {32, 64});
  const ValueId cropped = net.slice(wide, 3, {3, 41});
  const Graph graph =
      net.finish({net.conv(net.add(part, net.layer(part, 64)), 3), net.conv(wide, 9, 3, 2), net.conv(cropped, 17)});
  EXPECT_TRUE(check_every_tactic(bfloat16_plan(graph), random_inputs(graph), half_tolerance).contains("amx"));
}

TEST(Kernels, ANanInBFloat16ReachesOnlyTheWindowsThatHoldIt) {
  for (const int64_t channels : {5, 6, 10}) {
    Net net;
    const Graph graph =
        net.finish({net.conv(net.input({1, channels, 6, 7}), 5, Window{{2, 3}, {1, 1}, {1, 1}, {0, 1}, {0, 1}})});
    std::vector<Tensor> inputs = random_inputs(graph);
    inputs[0].data<float>()[2 * 7 + 4] = NAN;
    check_every_tactic(bfloat16_plan(graph), inputs);
  }
}

bool has_paired_products() {
  return std::ranges::any_of(cpu::available_isas(), [](const cpu::Isa& isa) { return isa.paired != nullptr; });
}

/// A 1x1 convolution without a bias, whose result is then multiplied by `scales`.
Graph scaled_product(const Shape& input, const Tensor& weights, const Tensor& scales) {
  Net net;
  const int64_t filters = weights.shape()[0];
  const ValueId y = net.graph.add(Conv{square_window(1)},
                                  {net.input(input), net.graph.add_constant(weights),
                                   net.graph.add_constant(make_tensor({filters}, std::vector<float>(filters)))});
  return net.finish({net.mul(y, net.graph.add_constant(scales))});
}

TEST(Kernels, PairedProductsKeepTheirDigitsAtAnyScale) {
  for (const int64_t channels : {32, 46, 47, 48, 49, 130}) {
    SCOPED_TRACE(channels);
    constexpr int64_t pixels = 37, filters = 53;
    Random random(channels);
    const auto powers = [&](int64_t count, int64_t most) {
      std::vector<float> values(count);
      for (float& value : values) value = std::pow(10.F, static_cast<float>(random.integer(-most, most)));
      return values;
    };
    const auto near_one = [&](int64_t low) { return static_cast<float>(random.integer(low, 999)) / 997.3F; };
    const std::vector<float> by_pixel = powers(pixels, 12), by_channel = powers(channels, 4),
                             by_filter = powers(filters, 8);
    std::vector<float> input, weights, scales;
    for (int64_t at = 0; at < channels * pixels; ++at) {
      input.push_back(at % pixels == 5 ? 0 : near_one(0) * by_channel[at / pixels] * by_pixel[at % pixels]);
    }
    input[pixels + 9] = NAN;
    for (const int64_t channel : {int64_t{0}, int64_t{1}, int64_t{2}, channels - 1})
      input[channel * pixels + 12 + channel % 20] = INFINITY;
    input[4 * pixels + 33] = input[7 * pixels + 33] = input[9 * pixels + 36] = -INFINITY;
    for (int64_t at = 0; at < filters * channels; ++at) {
      weights.push_back(near_one(-999) * by_filter[at / channels] / by_channel[at % channels]);
    }
    for (int64_t at = 0; at < filters * pixels; ++at)
      scales.push_back(1 / by_filter[at / pixels] / by_pixel[at % pixels]);
    const Tensor x = make_tensor({1, channels, 1, pixels}, input);
    const Graph graph = scaled_product(x.shape(), make_tensor({filters, channels, 1, 1}, weights),
                                       make_tensor({1, filters, 1, pixels}, scales));
    EXPECT_EQ(check_every_tactic(cpu_plan(graph), {&x, 1}, 1e-5).contains("paired"), has_paired_products());
  }
}

TEST(Kernels, WeightsThatPickInputsOutStayExact) {
  constexpr int64_t size = 64;
  std::vector<float> identity(size * size);
  for (int64_t i = 0; i < size; ++i) identity[i * size + (i * 7) % size] = 1;
  const Graph graph =
      scaled_product({1, size, 3, 5}, make_tensor({size, size, 1, 1}, identity), make_tensor<float>({1, 1, 1, 1}, {2}));
  check_every_tactic(cpu_plan(graph), random_inputs(graph), 0);
}

TEST(Kernels, FloatSumsOfWholeNumbersStayExact) {
  Random random(1);
  const auto bytes = [&](const Shape& shape) {
    std::vector<float> values(element_count(shape));
    for (float& value : values) value = static_cast<float>(random.integer(0, UINT8_MAX));
    return make_tensor(shape, values);
  };
  const Tensor input = bytes({1, 32, 7, 8});
  Net net;
  const ValueId y = net.graph.add(
      Conv{square_window(3)},
      {net.input(input.shape()), net.graph.add_constant(bytes({20, 32, 3, 3})), net.graph.add_constant(bytes({20}))});
  check_every_tactic(cpu_plan(net.finish({y})), {&input, 1}, 0);
}

TEST(Kernels, WinogradTakesPairedProducts) {
  Net net;
  const ValueId x = net.layer(net.input({1, 3, 13, 17}), 40);
  EXPECT_EQ(check(net.finish({net.conv(x, 36, 3), net.conv(x, 20, 3, 2)})).contains("paired"), has_paired_products());
}

TEST(Kernels, LongAttentionIgnoresWhatMaskedKeysHold) {
  constexpr int64_t queries = 101, keys = 401, depth = 50, width = 19, first_masked = 390;
  Net net;
  std::vector<float> mask(keys);
  std::fill(mask.begin() + first_masked, mask.end(), -INFINITY);
  const Graph graph =
      net.finish({net.graph.add(Attention{.scale = 0.7F}, {net.input({1, queries, depth}), net.input({1, keys, depth}),
                                                           net.input({1, keys, width}),
                                                           net.graph.add_constant(make_tensor({1, 1, keys}, mask))})});
  std::vector<Tensor> inputs = random_inputs(graph);
  for (int64_t row = 0; row < queries; ++row) inputs[0].data<float>()[row * depth + 3] *= 1e-4F;
  for (int64_t row = 0; row < keys; ++row) inputs[1].data<float>()[row * depth + 3] *= 1e4F;
  for (int64_t at = first_masked * depth; at < keys * depth; ++at) inputs[1].data<float>()[at] *= 1e12F;
  for (int64_t at = first_masked * width; at < keys * width; ++at) inputs[2].data<float>()[at] *= 1e12F;
  EXPECT_TRUE(check_every_tactic(cpu_plan(graph), inputs).contains("attention"));
}

TEST(Kernels, FewFiltersTakeDotProducts) {
  Net net;
  const ValueId x = net.layer(net.input({2, 3, 7, 9}), 48);
  EXPECT_TRUE(
      check(net.finish({net.conv(x, 1, 5), net.conv(x, 2), net.conv(x, 2, square_window(3, 2, 2))})).contains("dots"));
}

TEST(Kernels, ProductsInHalvesKeepTheRangeOfFloats) {
  PlanTraits traits = make_cpu_backend({.threads = 1})->traits();
  traits.half_operands = true;
  // At the second size only the sums overflow a half, and at the third the inputs too.
  for (const double size : {1.0, 2e4, 1e9}) {
    Net net;
    net.gain = 4;
    const ValueId x = net.mul(net.input({1, 40, 5, 7}), net.scalar(size));
    const Graph graph = net.finish({net.conv(net.relu(net.conv(x, 24, 3, 2)), 13), net.conv(x, 38)});
    const Plan plan = make_plan(optimize(graph), traits);
    EXPECT_TRUE(check_every_tactic(plan, random_inputs(graph), half_tolerance).contains("halves"));
  }
}

TEST(Kernels, AResidualMayComeBeforeTheActivation) {
  Net net;
  const ValueId x = net.layer(net.input({1, 3, 5, 7}), 21);
  const Graph graph = net.finish({net.conv(net.silu(net.add(net.conv(x, 21), net.mul(x, net.scalar(0.5)))), 4)});
  check(graph);
  check_every_tactic(bfloat16_plan(graph), random_inputs(graph), half_tolerance);
}

TEST(Kernels, ASiluThatBecomesAByteIsOffOnlyNearATie) {
  constexpr int64_t pixels = 47, channels = 32;
  constexpr float scale = 20, residual_scale = 0.3F, zero = -101;
  Random random(5);
  const Tensor sums = random.tensor(DataType::float32, {pixels, channels}, -12, 12);
  const Tensor residual = random.tensor(DataType::int8, {pixels, channels}, -128, 127);
  const std::vector<float> scales(channels, scale), shifts(channels), residual_scales(channels, residual_scale);
  for (const cpu::Isa& isa : cpu::available_isas()) {
    for (const bool adds : {false, true}) {
      const cpu::PostOps post_ops{.activation = {ScalarOp::silu},
                                  .affine = {scales.data(), shifts.data()},
                                  .residual_scale = adds ? residual_scales.data() : nullptr,
                                  .residual_type = DataType::int8,
                                  .type = DataType::int8,
                                  .zero = zero};
      Tensor codes(DataType::int8, sums.shape());
      isa.kernels->finish(post_ops)(post_ops, {sums.data<float>(), channels, residual.data<char>(), channels,
                                               codes.data<char>(), channels, pixels, 0, channels});
      for (int64_t i = 0; i < sums.count(); ++i) {
        const double x = sums.data<float>()[i], added = adds ? residual_scale * residual.data<int8_t>()[i] : 0;
        const double exact = std::clamp(scale * x / (1 + std::exp(-x)) + added + zero, -128.0, 127.0);
        ASSERT_NEAR(codes.data<int8_t>()[i], exact, 0.52) << isa.name << " at " << x;
      }
    }
  }
}

TEST(Kernels, ChainsTakeAnyWindowsAndKeepWhatOthersRead) {
  size_t longest = 0;
  for (uint64_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    Net net;
    Net::Values made = {
        net.layer(net.input({random.integer(1, 2), 3, random.integer(24, 60), random.integer(8, 12)}), 32)};
    for (int i = 0; i < 4; ++i) {
      const ValueId x = made.back();
      const bool is_depthwise = random.chance(0.5);
      Window window = square_window(is_depthwise ? random.pick<int64_t>({3, 5}) : random.pick<int64_t>({1, 1, 3}));
      if (random.chance(0.4)) window.strides[0] = random.integer(1, 3);
      if (random.chance(0.3)) window.pads_begin[0] += random.integer(0, 4);
      if (random.chance(0.3)) window.pads_end[0] += random.integer(0, 4);
      ValueId y = net.relu(net.conv(x, is_depthwise ? net.channels(x) : random.pick<int64_t>({5, 32}), window,
                                    is_depthwise ? net.channels(x) : 1));
      const ValueId earlier = made[random.integer(0, i)];
      if (net.shape(earlier) == net.shape(y) && random.chance(0.6)) y = net.add(y, earlier);
      made.push_back(y);
    }
    const Graph graph = net.finish({made.back()});
    longest =
        std::max(longest, seed % 4 == 0 ? check_chains(bfloat16_plan(graph), random_inputs(graph), 5 * half_tolerance)
                                        : check_chains(cpu_plan(graph), random_inputs(graph)));
  }
  EXPECT_EQ(longest, 5);
}

TEST(Kernels, WinogradTakesRaggedTilesAndUnevenPadding) {
  for (const int64_t stride : {1, 2}) {
    Net net;
    const ValueId x = net.input({2, 19, 13 * stride, 23});
    const ValueId y = net.silu(net.conv(x, 67, Window{{3, 3}, {stride, stride}, {1, 1}, {0, 2}, {1, 0}}));
    EXPECT_TRUE(check(net.finish({y})).contains("winograd"));
  }
}

TEST(Kernels, DepthwiseLayersMayHaveSeveralFiltersForEachChannel) {
  Net net;
  const ValueId bytes = net.input({1, 7, 9, 6}, DataType::int8);
  const Graph graph = net.finish(
      {net.conv(net.input({2, 21, 5, 9}), 63, 3, 1, 21), net.int8_conv(bytes, 28, square_window(3, 2), 7, -9)});
  EXPECT_TRUE(check(graph).contains("depthwise"));
}

TEST(Kernels, DepthwiseLayersMayHaveSeveralChannelsForEachFilter) {
  Net net;
  const ValueId planar = net.input({2, 42, 7, 9});
  const Graph graph = net.finish(
      {net.conv(planar, 21, 3, 2, 21), net.conv(net.conv(planar, 140), 35, 5, 1, 35), net.conv(planar, 14, 1, 1, 14)});
  EXPECT_TRUE(check(graph).contains("depthwise"));
}

TEST(Kernels, DepthwiseFiltersSlideOverAnyEdge) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto pads = [&] { return Shape{random.integer(0, 4), random.integer(0, 6)}; };
    const Window window{{random.integer(1, 3), seed % 2 == 0 ? 3 : 5},
                        {random.integer(1, 3), seed % 4 < 2 ? 1 : 2},
                        {random.integer(1, 2), 1},
                        pads(),
                        pads()};
    const int64_t channels = random.integer(2, 70);
    Net net;
    const ValueId x = net.conv(net.input({random.integer(1, 2), 2, 5, random.integer(5, 44)}), channels);
    const ValueId y = net.conv(x, channels, window, channels);
    EXPECT_TRUE(check(net.finish({seed % 3 == 0 ? y : net.conv(net.silu(y), 3)})).contains("depthwise"));
  }
}

TEST(Kernels, FloatsGoThroughInt32AndBack) {
  const Tensor input = make_tensor<float>(
      {13}, {NAN, INFINITY, -INFINITY, 0.5F, -0.5F, 2.75F, -2.75F, 7, -0.F, 3e9F, -3e9F, 0x1p24F + 2, -0x1p31F});
  for (const bool keeps_integers : {false, true}) {
    Net net;
    const auto cast = [&](ValueId x, DataType to) {
      return net.graph.add(Elementwise{{.op = ScalarOp::cast, .to = to}}, {x});
    };
    const ValueId integers = cast(net.input(input.shape()), DataType::int32);
    const ValueId back = cast(integers, DataType::float32);
    const ValueId y =
        keeps_integers
            ? net.add(back, cast(net.graph.add(Elementwise{{.op = ScalarOp::sign}}, {integers}), DataType::float32))
            : back;
    check_every_tactic(cpu_plan(net.finish({y})), {&input, 1}, 0);
  }
}

TEST(Kernels, SumUpLayersThatAreDeeperThanTheCache) {
  Net net;
  check(net.finish({net.conv(net.input({1, 9001, 2, 3}), 19), net.conv(net.input({1, 1001, 3, 2}), 33, 3)}));
}

TEST(Kernels, Int8SumsNeverSaturate) {
  for (const int8_t pixel : {int8_t{-128}, int8_t{127}}) {
    for (const int8_t weight : {int8_t{-128}, int8_t{127}}) {
      Net net;
      const auto constant = [&]<class T>(const Shape& shape, T value) {
        return net.graph.add_constant(make_tensor(shape, std::vector<T>(element_count(shape), value)));
      };
      const Shape shape = {1, 37, 4, 5};
      const ValueId y = net.graph.add(
          Int8Conv{square_window(3), 1, -1 - pixel},
          {net.input(shape, DataType::int8), constant({5, 37, 3, 3}, weight), constant({5}, 0.F), constant({5}, 1.F)});
      const Tensor input = make_tensor(shape, std::vector<int8_t>(element_count(shape), pixel));
      check_every_tactic(cpu_plan(net.finish({y})), {&input, 1}, 0);
    }
  }
}

TEST(Kernels, Int8WinogradIsExactUpToItsDeepestLayers) {
  const auto has_it = [](const cpu::Isa& isa) { return isa.int8->winograd != nullptr; };
  const bool exists = std::ranges::any_of(cpu::available_isas(), has_it);
  // The largest tiles can sum up 227 channels.
  for (const int64_t channels : {33, 227, 228}) {
    for (const int64_t stride : {1, 2}) {
      SCOPED_TRACE(fmt::format("{} channels, stride {}", channels, stride));
      Random random(channels);
      const auto extremes = [&](const Shape& shape) {
        // All channels are alike, so nothing cancels. The first picture or filter gives the largest sum.
        std::vector<int8_t> values(element_count(shape));
        const int64_t area = shape[2] * shape[3];
        const int64_t size = std::ssize(values) / shape[0];
        for (int64_t at = 0; at < std::ssize(values); ++at) {
          const bool is_low = at < size || (at % size < area ? random.chance(0.5) : values[at - area] < 0);
          values[at] = is_low ? INT8_MIN : INT8_MAX;
        }
        return make_tensor(shape, values);
      };
      constexpr int64_t filters = 19;
      const Tensor input = extremes({2, channels, 7, 12});
      Net net;
      const ValueId y = net.graph.add(
          Int8Conv{Window{{3, 3}, {stride, stride}, {1, 1}, {0, 2}, {1, 0}}, 1, -77},
          {net.input(input.shape(), DataType::int8), net.graph.add_constant(extremes({filters, channels, 3, 3})),
           net.graph.add_constant(make_tensor({filters}, std::vector<float>(filters, 0))),
           net.graph.add_constant(make_tensor({filters}, std::vector<float>(filters, 1)))});
      EXPECT_EQ(check_every_tactic(cpu_plan(net.finish({y})), {&input, 1}, 0).contains("winograd"), exists);
    }
  }
}

TEST(Kernels, FunctionsHoldOverTheWholeRange) {
  std::vector<float> values = {NAN, INFINITY, -INFINITY, 0, -0.F};
  for (float x = 1e-6F; x < 80; x *= 1.1F) values.insert(values.end(), {x, -x});
  const Tensor input = make_tensor({std::ssize(values)}, values);
  for (int op = 0; op <= static_cast<int>(ScalarOp::hard_swish); ++op) {
    const ScalarFunction function{static_cast<ScalarOp>(op), 0.25F, 0.75F};
    if (function.op == ScalarOp::logical_not) continue;
    SCOPED_TRACE(name_of(function.op));
    Net net;
    const Graph graph = net.finish({net.graph.add(Elementwise{function}, {net.input(input.shape())})});
    check_every_tactic(cpu_plan(graph), {&input, 1}, 2e-6);
  }
}

}  // namespace
}  // namespace kiln::test
