#include "cuda/every_candidate.h"
#include "support/cases.h"
#include "support/net.h"

namespace kiln::test {
namespace {

struct ChainCase {
  GraphCase graph;
  size_t layers;
};

void PrintTo(const ChainCase& each, std::ostream* stream) { *stream << each.graph.name; }

/// A resampling keeps the plan's inputs and outputs, which are floats in another layout, out of the chain.
ValueId apart(Net& net, ValueId x) { return net.resize(x, net.shape(x)[2] - 1, net.shape(x)[3] - 1, true); }

ValueId bottleneck(Net& net, ValueId x, int64_t inner) {
  return net.add(x, net.layer(net.layer(x, inner, 3), net.channels(x), 3));
}

ValueId int8_layer(Net& net, ValueId x, int64_t filters, const Window& window, int64_t groups = 1) {
  return net.quantize(net.int8_conv(x, filters, window, groups, 11), 1.0 / 32);
}

std::vector<ChainCase> chain_cases() {
  const auto split_block = [](Net& net, ValueId x) -> Net::Values {
    const ValueId both = net.layer(apart(net, net.layer(x, 16)), 32);
    return {net.conv(apart(net, net.layer(net.cat({both, bottleneck(net, net.slice(both, 1, {16, 16}), 8)}), 64)), 8)};
  };
  const auto given_concatenation = [](Net& net, ValueId x) -> Net::Values {
    const ValueId both = apart(net, net.layer(x, 48)), inner = bottleneck(net, net.slice(both, 1, {24, 24}), 24);
    return {net.conv(apart(net, net.layer(net.cat({both, inner}), 80)), 8), net.conv(apart(net, inner), 8)};
  };
  const auto deep_halo = [](Net& net, ValueId x) -> Net::Values {
    const ValueId input = apart(net, net.layer(x, 32));
    return {net.conv(apart(net, bottleneck(net, bottleneck(net, input, 16), 32)), 8)};
  };
  const auto stem = [](int64_t kernel) {
    return [kernel](Net& net, ValueId x) -> Net::Values {
      return {net.conv(apart(net, net.layer(net.layer(net.layer(x, 16, kernel, 2), 32, 3, 2), 32)), 8)};
    };
  };
  const auto depthwise_head = [](Net& net, ValueId x) -> Net::Values {
    const ValueId first = net.layer(net.silu(net.conv(apart(net, net.layer(x, 32)), 32, 3, 1, 32)), 40);
    return {net.sigmoid(net.conv(net.layer(net.silu(net.conv(first, 40, 3, 1, 10)), 40), 21))};
  };
  const auto inverted_residual = [](Net& net, ValueId x) -> Net::Values {
    const ValueId wide = net.layer(apart(net, net.layer(x, 16)), 48);
    return {net.conv(apart(net, net.conv(net.relu(net.conv(wide, 48, 5, 2, 48)), 24)), 8)};
  };
  const auto uneven_windows = [](Net& net, ValueId x) -> Net::Values {
    const Window strided{{3, 2}, {2, 2}, {1, 1}, {0, 1}, {2, 0}}, column{{5, 1}, {1, 1}, {1, 1}, {3, 0}, {1, 0}};
    const ValueId first = net.relu(net.conv(apart(net, net.layer(x, 24)), 16, strided));
    return {net.conv(apart(net, net.conv(net.relu(net.conv(first, 16, square_window(3, 1, 2))), 16, column)), 8)};
  };
  const auto rows_of_a_head = [](Net& net, ValueId x) -> Net::Values {
    const ValueId head = net.conv(net.layer(net.layer(apart(net, net.layer(x, 16)), 16, 3), 48, 3), 63);
    return {net.sigmoid(net.transpose(net.reshape(head, {2, 3, 21, 12, 22}), {0, 1, 3, 4, 2}))};
  };
  const auto pooled = [](Net& net, ValueId x) -> Net::Values {
    const ValueId first = net.pool(net.conv(x, 64, 7, 2), square_window(3, 2));
    const ValueId second = net.pool(net.conv(first, 24, 3), square_window(3));
    return {net.conv(apart(net, net.conv(second, 16, 3, 2)), 8), net.conv(apart(net, first), 8)};
  };
  const auto int8 = [](Net& net, ValueId x) -> Net::Values {
    const ValueId stem = int8_layer(net, int8_layer(net, x, 32, square_window(3, 2)), 32, square_window(3, 2));
    const ValueId last = int8_layer(net, int8_layer(net, stem, 32, square_window(3), 32), 48, square_window(1));
    return {net.int8_conv(net.pool(last, square_window(3, 2)), 8, square_window(1))};
  };
  // `hidden` is 0 for a single layer.
  const auto squeeze_and_excite = [](int64_t channels, int64_t hidden, bool has_shortcut) {
    return [=](Net& net, ValueId x) -> Net::Values {
      const ValueId shortcut = apart(net, net.layer(x, channels)), y = net.layer(shortcut, channels);
      const ValueId means = build::reduce(net.graph, Reduce::Kind::mean, y, {2, 3});
      const ValueId gated = net.mul(y, net.sigmoid(net.conv(hidden > 0 ? net.layer(means, hidden) : means, channels)));
      return {net.conv(has_shortcut ? net.relu(net.add(gated, shortcut)) : gated, 8)};
    };
  };
  return {{wired("squeeze_and_excite", {3, 8, 30, 27}, squeeze_and_excite(72, 6, false)), 4},
          {wired("excited_residual", {1, 8, 8, 6}, squeeze_and_excite(264, 34, true)), 4},
          {wired("channel_attention", {2, 8, 12, 9}, squeeze_and_excite(88, 0, false)), 3},
          {wired("split_block", {3, 8, 45, 91}, split_block), 4},
          {wired("given_concatenation", {2, 8, 37, 43}, given_concatenation), 3},
          {wired("deep_halo_on_small_maps", {40, 8, 8, 10}, deep_halo), 4},
          {wired("stem", {2, 3, 134, 180}, stem(3)), 3},
          {wired("odd_stem", {2, 3, 75, 101}, stem(7)), 3},
          {wired("depthwise_head", {2, 8, 21, 43}, depthwise_head), 5},
          {wired("inverted_residual", {2, 8, 41, 54}, inverted_residual), 3},
          {wired("uneven_windows", {2, 8, 27, 38}, uneven_windows), 3},
          {wired("rows_of_a_head", {2, 8, 13, 23}, rows_of_a_head), 3},
          {wired("pooled", {2, 3, 70, 90}, pooled), 5},
          {wired("int8", {2, 3, 90, 116}, int8, DataType::int8), 6}};
}

class Chains : public ::testing::TestWithParam<ChainCase> {};

TEST_P(Chains, MatchTheReference) {
  KILN_NEEDS_GPU();
  for (const bool dynamic : {false, true}) {
    check_every_candidate(GetParam().graph.make(),
                          {.dynamic = dynamic, .candidates = dynamic ? 2 : 4, .chains = GetParam().layers});
  }
}

INSTANTIATE_TEST_SUITE_P(Blocks, Chains, ::testing::ValuesIn(chain_cases()),
                         [](const auto& info) { return info.param.graph.name; });

}  // namespace
}  // namespace kiln::test
