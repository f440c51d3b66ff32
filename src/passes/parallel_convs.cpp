#include "ops/conv.h"
#include "ops/elementwise.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace kiln::rules {
namespace {

/// Where `inner`'s first tap lies among `outer`'s, if all of its taps are among those.
std::optional<Shape> place_within(const Window& inner, const Window& outer) {
  Shape place;
  for (size_t axis = 0; axis < outer.kernel.size(); ++axis) {
    const int64_t before = outer.pads_begin[axis] - inner.pads_begin[axis], step = outer.dilations[axis];
    if (inner.strides[axis] != outer.strides[axis] || (inner.kernel[axis] > 1 && inner.dilations[axis] != step) ||
        before < 0 || before % step != 0 || before / step + inner.kernel[axis] > outer.kernel[axis])
      return std::nullopt;
    place.push_back(before / step);
  }
  return place;
}

/// `whole`, with `part` added to its last axes from `place` on.
Tensor with_part_added(const Tensor& whole, const Tensor& part, Shape place) {
  place.insert(place.begin(), whole.shape().size() - place.size(), 0);
  Tensor sum = make_tensor<float>(whole.shape(), to_vector<float>(whole));
  const auto* next = part.data<float>();
  Shape index(place.size());
  do {
    int64_t at = 0;
    for (size_t axis = 0; axis < index.size(); ++axis) at = at * whole.shape()[axis] + place[axis] + index[axis];
    sum.data<float>()[at] += *next++;
  } while (next_index(index, part.shape()));
  return sum;
}

}  // namespace

// As in a RepVGG block that was exported in its training form.
Replacement merge_parallel_convs(Rewriter& rewriter, const Node& node) {
  if (!applies(node, ScalarOp::add) || rewriter.shape(node.inputs[0]) != rewriter.shape(node.inputs[1])) return {};
  for (const ValueId id : node.inputs) {
    const Node* conv = rewriter.graph().producer(id);
    if (conv == nullptr || conv->op.as<Conv>() == nullptr || rewriter.use_count(id) > 1 ||
        !has_constant_weights(rewriter, *conv) || rewriter.type(id).type != DataType::float32 ||
        rewriter.constant(conv->inputs[1]).count() == 0)
      return {};
  }
  for (int side = 0; side < 2; ++side) {
    const auto outer = rewriter.producer<Conv>(node.inputs[side]),
               inner = rewriter.producer<Conv>(node.inputs[1 - side]);
    if (outer.inputs[0] != inner.inputs[0] || outer->groups != inner->groups) return {};
    const std::optional<Shape> place = place_within(inner->window, outer->window);
    if (!place) continue;
    const auto added = [&](int input, const Shape& at) {
      return rewriter.add_constant(
          with_part_added(rewriter.constant(outer.inputs[input]), rewriter.constant(inner.inputs[input]), at));
    };
    return {rewriter.add(*outer.op, {outer.inputs[0], added(1, *place), added(2, {})})};
  }
  return {};
}

}  // namespace kiln::rules
