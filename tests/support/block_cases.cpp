#include <cmath>
#include <numbers>

#include "ops/conv.h"
#include "support/cases.h"

namespace kiln::test {
namespace {

using Values = Net::Values;

const Window unpadded = {{3, 3}, {2, 2}, {1, 1}, {0, 0}, {0, 0}};

ValueId div(Net& net, ValueId x, double divisor) { return net.apply(ScalarOp::div, {x, net.scalar(divisor)}); }

ValueId layer_norm(Net& net, ValueId x) {
  const auto mean = [&](ValueId y) { return build::reduce(net.graph, Reduce::Kind::mean, y, {2}); };
  const ValueId centred = net.sub(x, mean(x));
  const ValueId variance = net.add(mean(net.apply(ScalarOp::pow, {centred, net.scalar(2)})), net.scalar(1e-5));
  const ValueId unit = net.apply(ScalarOp::div, {centred, net.apply(ScalarOp::sqrt, {variance})});
  const ValueId scaled = net.mul(unit, net.constant({net.shape(x)[2]}, 0.5, 1.5));
  return net.add(scaled, net.constant({net.shape(x)[2]}));
}

ValueId gelu(Net& net, ValueId x) {
  const ValueId gate = net.add(net.apply(ScalarOp::erf, {div(net, x, std::numbers::sqrt2)}), net.scalar(1));
  return net.mul(net.mul(x, gate), net.scalar(0.5));
}

Values spelled_activations(Net& net, ValueId input) {
  const auto x = [&] { return net.conv(input, 8); };
  const auto gated = [&](ValueId y, const auto& gate) { return net.mul(y, gate(y)); };
  const auto relu6 = [&](ValueId y) {
    return build::unary(net.graph, {ScalarOp::clip, 0, 6}, net.add(y, net.scalar(3)));
  };
  const auto hard_sigmoid = [&](ValueId y) {
    return build::unary(net.graph, {ScalarOp::hard_sigmoid, 1.0F / 6, 0.5F}, y);
  };
  const auto mish = [&](ValueId y) { return net.apply(ScalarOp::tanh, {net.apply(ScalarOp::softplus, {y})}); };
  const auto tanh_gelu = [&](ValueId y) {
    const ValueId cubic = net.add(y, net.mul(net.scalar(0.044715), net.apply(ScalarOp::pow, {y, net.scalar(3)})));
    const ValueId argument = net.mul(cubic, net.scalar(std::sqrt(2 / std::numbers::pi)));
    return net.mul(net.scalar(0.5), net.add(net.apply(ScalarOp::tanh, {argument}), net.scalar(1)));
  };
  return {div(net, gated(x(), relu6), 6), gated(x(), hard_sigmoid), gated(x(), mish), gelu(net, x()),
          gated(x(), tanh_gelu)};
}

Values transformer(Net& net, ValueId x) {
  const auto heads = [&](const std::vector<int>& order) {
    return net.transpose(net.reshape(net.linear(x, 48), {2, 19, 3, 16}), order);
  };
  const ValueId queries = heads({0, 2, 1, 3});
  const ValueId scores = div(net, build::matmul(net.graph, queries, heads({0, 2, 3, 1})), 4);
  const ValueId mixed = build::matmul(net.graph, net.graph.add(Softmax{3}, {scores}), heads({0, 2, 1, 3}));
  const ValueId y =
      layer_norm(net, net.add(x, net.linear(net.reshape(net.transpose(mixed, {0, 2, 1, 3}), {2, 19, 48}), 48)));
  return {net.add(y, net.linear(gelu(net, net.linear(y, 64)), 48))};
}

Values shuffle_units(Net& net, ValueId input) {
  ValueId x = net.relu(net.conv(input, 28));
  for (int unit = 0; unit < 3; ++unit) {
    const ValueId branch = net.conv(net.relu(net.conv(net.slice(x, 1, {14, 14}), 14)), 14, 3, 1, 14);
    x = net.shuffle(net.cat({net.slice(x, 1, {0, 14}), net.relu(net.conv(branch, 14))}), 2);
  }
  return {net.conv(x, 9), net.conv(x, 28, 3, 2, 28)};
}

Values squeeze_and_excite(Net& net, ValueId input) {
  const ValueId x = net.layer(input, 24, 3);
  const ValueId summary = build::reduce(net.graph, Reduce::Kind::mean, x, {2, 3});
  return {net.conv(net.mul(x, net.sigmoid(net.conv(net.relu(net.conv(summary, 6)), 24))), 10)};
}

Values classifier(Net& net, ValueId input) {
  const ValueId x = net.pool(net.relu(net.batch_norm(net.conv(input, 16, 7, 2))), square_window(3, 2));
  const ValueId branch = net.batch_norm(net.conv(net.relu(net.conv(x, 24, 3, 2)), 24, 3));
  const ValueId y = net.relu(net.add(branch, net.batch_norm(net.conv(x, 24, 1, 2))));
  return {net.graph.add(Softmax{1}, {net.linear(net.reshape(y, {2, net.graph.type(y).count() / 2}), 10)})};
}

Values channels_last_model(Net& net, ValueId input) {
  const auto conv = [&](ValueId x, int64_t filters, const Window& window) {
    const ValueId y = net.transpose(net.conv(net.transpose(x, {0, 3, 1, 2}), filters, window), {0, 2, 3, 1});
    return net.add(y, net.constant({filters}));
  };
  const ValueId x = net.relu(conv(net.pad(net.pad(input, 1, 0, 1), 2, 0, 1), 12, unpadded));
  const ValueId y = conv(x, 20, square_window(3));
  return {net.reshape(net.relu(net.add(y, net.pad(x, 3, 0, 8))), {1, net.graph.type(y).count() / 4, 4})};
}

Values depth_and_space(Net& net, ValueId input) {
  const ValueId cells = net.transpose(net.reshape(input, {2, 3, 5, 2, 7, 2}), {0, 3, 5, 1, 2, 4});
  const ValueId x = net.layer(net.reshape(cells, {2, 12, 5, 7}), 20, 3);
  return {net.reshape(net.transpose(net.reshape(x, {2, 5, 2, 2, 5, 7}), {0, 1, 4, 2, 5, 3}), {2, 5, 10, 14})};
}

Values unaligned_slices(Net& net, ValueId input) {
  const ValueId x = net.layer(input, 21);
  const ValueId y = net.cat({net.slice(x, 1, {0, 5}), net.layer(net.slice(x, 1, {5, 13}), 11, 3), input});
  return {net.conv(y, 7), x, net.slice(y, 1, {20, 6, -3})};
}

Values corners_by_matrix(Net& net, ValueId input) {
  const ValueId rows = net.reshape(net.transpose(net.sigmoid(net.conv(input, 9)), {0, 2, 3, 1}), {1, 35, 9});
  const ValueId boxes = net.mul(net.slice(rows, 2, {0, 4}), net.scalar(640));
  return {build::matmul(net.graph, boxes, net.constant({4, 4})),
          net.mul(net.slice(rows, 2, {5, 4}), net.slice(rows, 2, {4, 1}))};
}

Values distribution_by_matrix(Net& net, ValueId input) {
  const ValueId rows = net.reshape(net.transpose(net.conv(input, 32), {0, 2, 3, 1}), {140, 8});
  return {build::matmul(net.graph, net.graph.add(Softmax{1}, {rows}), net.constant({8}, 0, 8))};
}

Values half_ports(Net& net, ValueId x) {
  const ValueId y = net.layer(net.layer(build::cast(net.graph, x, DataType::float32), 16, 3), 5);
  return {y, build::cast(net.graph, net.relu(build::cast(net.graph, x, DataType::float32)), DataType::float16)};
}

Values byte_picture(Net& net, ValueId x) {
  const ValueId picture = build::cast(net.graph, net.transpose(x, {0, 3, 1, 2}), DataType::float32);
  return {net.layer(net.batch_norm(div(net, picture, 255)), 16, 3, 2)};
}

Values computed_weights(Net& net, ValueId x) {
  return {net.graph.add(Conv{square_window(3)}, {x, net.input({5, 6, 3, 3}), net.input({5})})};
}

Values concat_then_norm(Net& net, ValueId x) {
  return {net.conv(net.silu(net.batch_norm(net.cat({net.conv(x, 8), net.conv(x, 16, 3)}))), 9)};
}

/// Upsampled features meet finer ones, by Concat as in YOLO and by a sum as in a feature pyramid.
Values top_down_paths(Net& net, ValueId x) {
  const ValueId fine = net.layer(x, 24, 3);
  const ValueId both = net.cat({net.layer(fine, 8), net.upsample(net.layer(fine, 64, 3, 2)), fine});
  const ValueId top = net.upsample(net.conv(fine, 16, 3, 2));
  return {net.conv(net.cat({net.layer(both, 16), net.layer(both, 8)}), 5),
          net.conv(net.add(top, net.conv(fine, 16)), 7, 3)};
}

/// Each sum has two windows on one input. Those of the last do not share their taps.
Values parallel_branches(Net& net, ValueId input) {
  const ValueId x = net.relu(net.add(net.batch_norm(net.conv(input, 8, 3)), net.batch_norm(net.conv(input, 8))));
  const ValueId y = net.relu(net.add(net.conv(x, 16, 1, 2, 2), net.conv(x, 16, 3, 2, 2)));
  const ValueId z = net.add(net.conv(y, 8, Window{{1, 3}, {1, 1}, {1, 1}, {0, 1}, {0, 1}}), net.conv(y, 8, 5));
  return {net.add(net.conv(z, 5, 3), net.conv(z, 5, square_window(3, 1, 2)))};
}

Values padded_pools(Net& net, ValueId input) {
  const ValueId x = net.conv(input, 8);
  const auto padded = [&](double value) { return net.pad(net.pad(x, 2, 1, 1, value), 3, 0, 2, value); };
  return {net.pool(padded(0), unpadded), net.pool(padded(-HUGE_VAL), unpadded),
          net.pool(padded(0), unpadded, Pool::Kind::average), net.conv(padded(1), 8, unpadded)};
}

}  // namespace

std::vector<GraphCase> block_cases() {
  return {
      wired("spelled_activations", {1, 8, 5, 7}, spelled_activations),
      wired("transformer", {2, 19, 48}, transformer),
      wired("shuffle_units", {2, 8, 5, 7}, shuffle_units),
      wired("squeeze_and_excite", {2, 8, 9, 7}, squeeze_and_excite),
      wired("classifier", {2, 3, 33, 27}, classifier),
      wired("channels_last_model", {1, 14, 18, 3}, channels_last_model),
      wired("depth_and_space", {2, 3, 10, 14}, depth_and_space),
      wired("unaligned_slices", {2, 6, 5, 7}, unaligned_slices),
      wired("corners_by_matrix", {1, 16, 5, 7}, corners_by_matrix),
      wired("distribution_by_matrix", {1, 16, 5, 7}, distribution_by_matrix),
      wired("half_picture", {1, 3, 9, 11}, half_ports, DataType::float16),
      wired("byte_picture", {2, 13, 11, 3}, byte_picture, DataType::uint8),
      wired("computed_weights", {1, 6, 5, 7}, computed_weights),
      wired("concat_then_norm", {2, 8, 5, 7}, concat_then_norm),
      wired("top_down_paths", {2, 3, 6, 10}, top_down_paths),
      wired("parallel_branches", {2, 6, 9, 11}, parallel_branches),
      wired("padded_pools", {1, 8, 9, 7}, padded_pools),
  };
}

}  // namespace kiln::test
