#include "graph/rewriter.h"
#include "ops/build.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/resample.h"
#include "plan/phases.h"

namespace kiln {
namespace {

/// With fewer, the arithmetic that is saved takes less time than the extra pass over the result.
constexpr int64_t least_upsampled_channels = 64;

/// [N, C, H, 1, W, 1] for `repeats` 1, and what that is expanded to.
Shape with_repeats(const Shape& shape, int64_t repeats) {
  return {shape[0], shape[1], shape[2], repeats, shape[3], repeats};
}

/// The picture that `value` is, with each pixel doubled in both directions; or -1.
ValueId source_of_doubling(Rewriter& rewriter, ValueId value) {
  const auto merge = rewriter.producer<Reshape>(value);
  const auto expand = merge ? rewriter.producer<Expand>(merge.inputs[0]) : Match<Expand>();
  const auto split = expand ? rewriter.producer<Reshape>(expand.inputs[0]) : Match<Reshape>();
  if (!split) return -1;
  const Shape& large = merge->shape;
  const Shape small = {large[0], large[1], large[2] / 2, large[3] / 2};
  const bool doubles = rewriter.shape(split.inputs[0]) == small && split->shape == with_repeats(small, 1) &&
                       expand->shape == with_repeats(small, 2);
  return doubles ? split.inputs[0] : -1;
}

/// As a step of its own, which no map takes in, so that read_coarsely() finds it.
ValueId doubled_by_resample(Graph& graph, ValueId small) {
  Resample resample;
  for (const int axis : {2, 3}) {
    const int64_t size = 2 * graph.shape(small)[axis];
    std::vector<int32_t> indices(size);
    for (int32_t i = 0; i < size; ++i) indices[i] = i / 2;
    resample.axes.push_back(
        {axis, make_tensor<int32_t>({size, 1}, indices), make_tensor<float>({size, 1}, std::vector<float>(size, 1))});
  }
  return graph.add(std::move(resample), {small});
}

bool is_worth_splitting(const Shape& doubled, const PlanTraits& traits) {
  return traits.coarse_operands_from == 0 || element_count(doubled) >= traits.coarse_operands_from;
}

/// The top-down path of a feature pyramid.
Replacement add_doubled(Rewriter& rewriter, const Node& node, const PlanTraits& traits) {
  const auto* elementwise = node.op.as<Elementwise>();
  if (traits.coarse_operands_from == 0 || elementwise == nullptr || elementwise->function.op != ScalarOp::add)
    return {};
  for (int side = 0; side < 2; ++side) {
    const ValueId fine = node.inputs[side], other = node.inputs[1 - side];
    const Shape shape = rewriter.shape(fine);
    if (!rewriter.producer<Conv>(fine) || shape.size() != 4 || rewriter.shape(other) != shape ||
        rewriter.use_count(other) > 1 || !is_worth_splitting(shape, traits))
      continue;
    const ValueId small = source_of_doubling(rewriter, other);
    if (small >= 0) return {rewriter.add(node.op, {fine, doubled_by_resample(rewriter.builder(), small)})};
  }
  return {};
}

Replacement split_at_doubling(Rewriter& rewriter, const Node& node, const PlanTraits& traits) {
  const auto* conv = node.op.as<Conv>();
  if (conv == nullptr || conv->groups != 1 || conv->window != point_window()) return {};
  const auto concat = rewriter.producer<Concat>(node.inputs[0]);
  if (!concat || concat->axis != 1 || concat.inputs.size() < 2 || !rewriter.constant(node.inputs[1])) return {};
  const int64_t channels = rewriter.shape(node.inputs[0])[1];
  int64_t start = 0;
  for (size_t i = 0; i < concat.inputs.size(); start += rewriter.shape(concat.inputs[i++])[1]) {
    const ValueId small = source_of_doubling(rewriter, concat.inputs[i]);
    const int64_t size = rewriter.shape(concat.inputs[i])[1];
    if (small < 0 || size < least_upsampled_channels || size == channels ||
        !is_worth_splitting(rewriter.shape(concat.inputs[i]), traits))
      continue;

    std::vector<ValueId> others = concat.inputs;
    others.erase(others.begin() + static_cast<int>(i));
    const ValueId rest = others.size() == 1 ? others[0] : rewriter.add(Concat{1}, others);
    Graph& graph = rewriter.builder();
    const auto weights = [&](int64_t first, int64_t end) {
      return build::slice(graph, node.inputs[1], 1, {first, end - first});
    };
    const ValueId rest_weights = build::concat(graph, {weights(0, start), weights(start + size, channels)}, 1);
    const auto add_fine = [&] { return graph.add(node.op, {rest, rest_weights, node.inputs[2]}); };
    const ValueId no_bias = build::filled(graph, 0, graph.type(node.inputs[2]));
    const auto add_coarse = [&] { return graph.add(node.op, {small, weights(start, start + size), no_bias}); };
    if (traits.coarse_operands_from > 0) {
      const ValueId doubled = doubled_by_resample(graph, add_coarse());
      return {build::binary(graph, ScalarOp::add, add_fine(), doubled)};
    }
    const ValueId fine = add_fine(), coarse = add_coarse();
    const ValueId cells = build::reshape(graph, coarse, with_repeats(graph.shape(coarse), 1));
    const ValueId doubled = build::expand(graph, cells, with_repeats(graph.shape(coarse), 2));
    return {build::binary(graph, ScalarOp::add, fine, build::reshape(graph, doubled, graph.shape(fine)))};
  }
  return {};
}

}  // namespace

Graph split_upsampling(const Graph& graph, const PlanTraits& traits) {
  const auto with_traits = [&](auto rule) {
    return [&traits, rule](Rewriter& rewriter, const Node& node) { return rule(rewriter, node, traits); };
  };
  const std::array<Rule, 2> rules{{{"split a convolution at upsampling", with_traits(split_at_doubling)},
                                   {"add a doubled picture", with_traits(add_doubled)}}};
  return rewrite_once(graph, rules);
}

}  // namespace kiln
