// Finds the sum, over the points of several levels, of GridSamples times their weights.

#include "ops/attention.h"
#include "ops/build.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/resample.h"
#include "ops/support.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace kiln::rules {
namespace {

constexpr int points_axis = 3;

/// The GridSamples that lie side by side along the points in `value`, whether concatenated or stacked and flattened.
bool find_samples(Rewriter& rewriter, ValueId value, std::vector<Match<GridSample>>& samples) {
  const Shape& shape = rewriter.shape(value);
  if (rewriter.use_count(value) > 1 || shape.size() <= points_axis) return false;
  if (const auto reshape = rewriter.producer<Reshape>(value)) {
    const Shape& from = rewriter.shape(reshape.inputs[0]);
    return from.size() > points_axis && std::equal(shape.begin(), shape.begin() + points_axis, from.begin()) &&
           find_samples(rewriter, reshape.inputs[0], samples);
  }
  if (const auto concat = rewriter.producer<Concat>(value)) {
    return concat->axis == points_axis && std::all_of(concat.inputs.begin(), concat.inputs.end(), [&](ValueId part) {
             return find_samples(rewriter, part, samples);
           });
  }
  const auto sample = samples.emplace_back(rewriter.producer<GridSample>(value));
  return sample && shape.size() == 4 && sample->mode == GridSample::Mode::linear &&
         sample->padding == GridSample::Padding::zeros && sample->align_corners == samples[0]->align_corners;
}

/// `value` with its first axis split into `batch` and heads. The split goes up through the moves that made it, to where
/// the two were merged, since merging them takes a copy.
ValueId with_heads_apart(Rewriter& rewriter, ValueId value, int64_t batch) {
  const Shape shape = rewriter.shape(value);
  const auto split = [&](Shape sizes, int64_t first, int64_t second) {
    sizes[0] = second;
    return joined({first}, sizes);
  };
  const auto keeps_axis = [&](ValueId input) {
    return rewriter.type(input).rank() > 0 && rewriter.shape(input)[0] == shape[0];
  };
  const Shape apart = split(shape, batch, shape[0] / batch);
  if (const auto reshape = rewriter.producer<Reshape>(value); reshape && keeps_axis(reshape.inputs[0])) {
    value = with_heads_apart(rewriter, reshape.inputs[0], batch);
  } else if (const auto slice = rewriter.producer<Slice>(value);
             slice && keeps_axis(slice.inputs[0]) && slice->steps[0] == 1) {
    const Slice part{split(slice->starts, 0, 0), split(slice->steps, 1, 1), apart};
    return rewriter.add(part, {with_heads_apart(rewriter, slice.inputs[0], batch)});
  }
  return rewriter.add(Reshape{apart}, {value});
}

}  // namespace

Replacement recognize_deformable_attention(Rewriter& rewriter, const Node& node) {
  const auto* sum = node.op.as<Reduce>();
  if (sum == nullptr || sum->kind != Reduce::Kind::sum || sum->axes != std::vector{points_axis}) return {};
  const TensorType terms = rewriter.type(node.inputs[0]);
  const std::vector<ValueId> factors = operands_of(rewriter, node.inputs[0], ScalarOp::mul);
  if (terms.rank() != 4 || terms.type != DataType::float32 || terms.count() == 0 ||
      rewriter.use_count(node.inputs[0]) > 1)
    return {};
  for (size_t side = 0; side < factors.size(); ++side) {
    ValueId weights = factors[1 - side];
    std::vector<Match<GridSample>> samples;
    if (rewriter.shape(weights) != with_size(terms.shape, 1, 1) || rewriter.shape(factors[side]) != terms.shape)
      continue;
    if (!find_samples(rewriter, factors[side], samples)) continue;

    // The weights show how the first axis was made of pictures and heads.
    const auto merge = rewriter.producer<Reshape>(weights);
    const Shape unmerged = merge ? rewriter.shape(merge.inputs[0]) : Shape();
    const int64_t batch = unmerged.size() > 1 && unmerged[0] * unmerged[1] == terms.shape[0] ? unmerged[0] : 1;
    DeformableAttention op{samples[0]->align_corners};
    if (const std::optional<ValueId> logits = without_softmax(rewriter, weights, points_axis)) {
      weights = *logits;
      op.softmax = true;
    }
    std::vector inputs{
        rewriter.add(Reshape{{batch, terms.shape[0] / batch, terms.shape[2], terms.shape[3]}}, {weights})};
    for (const Match<GridSample>& sample : samples) {
      for (const ValueId input : sample.inputs) inputs.push_back(with_heads_apart(rewriter, input, batch));
    }
    const ValueId sums = rewriter.add(Transpose{{0, 1, 3, 2}}, {rewriter.add(op, inputs)});
    return {rewriter.add(Reshape{rewriter.result_shape()}, {sums})};
  }
  return {};
}

}  // namespace kiln::rules
