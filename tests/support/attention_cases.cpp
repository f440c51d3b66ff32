#include <cmath>

#include "ops/attention.h"
#include "ops/gather.h"
#include "support/cases.h"

namespace kiln::test {
namespace {

using Values = Net::Values;

struct Heads {
  int64_t count, depth, width;
};

/// `x` is [N, tokens, features].
ValueId heads_of(Net& net, ValueId x, int64_t count, int64_t size) {
  const ValueId apart = net.reshape(net.linear(x, count * size), {net.shape(x)[0], net.shape(x)[1], count, size});
  return net.transpose(apart, {0, 2, 1, 3});
}

ValueId merged_heads(Net& net, ValueId heads) {
  const Shape shape = net.shape(heads);
  return net.linear(net.reshape(net.transpose(heads, {0, 2, 1, 3}), {shape[0], shape[2], shape[1] * shape[3]}), 8);
}

ValueId attend(Net& net, ValueId x, ValueId memory, const Heads& heads, const Values& bias = {},
               bool zeroes_nan = false) {
  Values inputs{heads_of(net, x, heads.count, heads.depth), heads_of(net, memory, heads.count, heads.depth),
                heads_of(net, memory, heads.count, heads.width)};
  inputs.insert(inputs.end(), bias.begin(), bias.end());
  return net.graph.add(Attention{4 / std::sqrt(static_cast<float>(heads.depth)), zeroes_nan}, inputs);
}

GraphCase self_attention(std::string name, int64_t tokens, const Heads& heads) {
  return wired(std::move(name), {2, tokens, 16},
               [heads](Net& net, ValueId x) -> Values { return {merged_heads(net, attend(net, x, x, heads))}; });
}

/// The first keys are hidden from every query, and all keys from the first queries.
Values masked(Net& net, ValueId x) {
  constexpr int64_t tokens = 150, hidden = 140;
  Tensor mask(DataType::float32, {1, 1, tokens, tokens});
  for (int64_t i = 0; i < mask.count(); ++i)
    mask.data<float>()[i] = i % tokens < hidden || i < 3 * tokens ? -INFINITY : 0;
  return {merged_heads(net, attend(net, x, x, {2, 32, 32}, {net.graph.add_constant(mask)}, true))};
}

/// Windows, and heads that share their keys and values in pairs.
Values broadcast(Net& net, ValueId x) {
  const auto part = [&](int64_t count) { return net.reshape(heads_of(net, x, 2 * count, 16), {3, 2, count, 49, 16}); };
  const ValueId result = net.graph.add(Attention{-0.5F}, {part(2), part(1), part(1), net.constant({3, 1, 2, 1, 49})});
  return {net.sigmoid(result)};
}

Values deformable(Net& net, ValueId x, int64_t channels, bool softmax) {
  const int64_t heads = 3, queries = net.shape(x)[1];
  Values inputs{heads_of(net, x, heads, 5)};
  for (const auto& [side, points] : {std::pair<int64_t, int64_t>{9, 3}, {4, 2}}) {
    const ValueId values = net.conv(net.input({2, 8, side, side + 2}), heads * channels);
    inputs.push_back(net.reshape(values, {2, heads, channels, side, side + 2}));
    inputs.push_back(net.mul(net.input({2, heads, queries, points, 2}), net.scalar(1.3)));
  }
  return {merged_heads(net, net.graph.add(DeformableAttention{!softmax, softmax}, inputs))};
}

/// Either factor may lie along its depth or across it.
Values products(Net& net, ValueId x) {
  const auto turned = [&](ValueId y) { return net.transpose(y, {0, 1, 3, 2}); };
  const ValueId a = heads_of(net, x, 2, 72), b = heads_of(net, x, 2, 72), square = heads_of(net, x, 1, 136);
  const ValueId scaled = net.mul(build::matmul(net.graph, a, turned(b)), net.constant({136}));
  return {net.linear(net.relu(scaled), 8), build::matmul(net.graph, square, a),
          net.sigmoid(build::matmul(net.graph, turned(a), square)),
          turned(build::matmul(net.graph, turned(a), turned(square)))};
}

Values normalized(Net& net, ValueId x) {
  Values results;
  for (const int64_t features : {24, 100, 1096}) {
    const ValueId unit = net.graph.add(Normalize{{2}, 1e-5F}, {net.linear(x, features)});
    const ValueId y = net.add(net.mul(unit, net.constant({features})), net.constant({features}));
    results.push_back(net.linear(net.add(y, net.constant({1, 21, features})), 8));
    results.push_back(net.transpose(y, {0, 2, 1}));
  }
  return results;
}

/// A DETR's choice of queries.
Values best_rows(Net& net, ValueId x) {
  const ValueId best = net.graph.add_multi(TopK{1, 5}, {net.input({2, 90, 1})})[1];
  const ValueId boxes = net.add(net.linear(net.relu(net.linear(x, 32)), 4), net.constant({90, 4}));
  return {net.graph.add(GatherElements{1}, {boxes, build::expand(net.graph, best, {2, 5, 4})})};
}

}  // namespace

std::vector<GraphCase> attention_cases() {
  return {self_attention("attention_of_64", 197, {2, 64, 64}),
          self_attention("attention_of_128", 70, {1, 128, 128}),
          self_attention("attention_of_odd_heads", 67, {3, 20, 36}),
          self_attention("attention_of_80", 90, {2, 80, 96}),
          self_attention("attention_of_one_token", 1, {2, 16, 16}),
          wired("cross_attention", {3, 33, 16},
                [](Net& net, ValueId x) -> Values {
                  return {net.add(attend(net, x, net.input({3, 300, 8}), {2, 32, 48}), heads_of(net, x, 2, 48))};
                }),
          wired("masked_attention", {1, 150, 16}, masked),
          wired("broadcast_attention", {3, 49, 16}, broadcast),
          wired("deformable_attention", {2, 23, 16}, [](Net& net, ValueId x) { return deformable(net, x, 16, true); }),
          wired("deformable_attention_of_odd_heads", {2, 23, 16},
                [](Net& net, ValueId x) { return deformable(net, x, 5, false); }),
          wired("best_rows_of_linear_layers", {2, 90, 16}, best_rows),
          wired("products_of_activations", {2, 136, 16}, products),
          wired("normalizations_with_stores", {3, 21, 16}, normalized)};
}

}  // namespace kiln::test
