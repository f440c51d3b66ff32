// These operators compute on padding as on elements. Where they combine along a varying axis, it is made neutral first.
#include <algorithm>
#include <limits>

#include "ops/import/bounded/rules.h"
#include "ops/support.h"

namespace kiln::importing::bounded {
namespace {

/// A scalar of the type of `x` that no element exceeds, or that none lies below. Integers saturate.
Term extreme_like(Term x, bool highest) {
  if (x.type() == DataType::boolean) return x.like(highest ? 1 : 0);
  return x.like((highest ? 1 : -1) * std::numeric_limits<double>::infinity());
}

Sizes after_reducing(OnnxNode& node, Sizes sizes, std::vector<int> axes) {
  std::ranges::sort(axes, std::greater());
  for (const int axis : axes) {
    sizes[axis] = 1;
    if (!node.flag("keepdims", true)) sizes.erase(sizes.begin() + axis);
  }
  return sizes;
}

Terms reduction_rule(const Site& site) {
  OnnxNode& node = site.node;
  const Term x = node.input();
  const std::string& name = node.op_type();
  std::vector<int> axes = checked_axes(node.optional_list("axes", 1).value_or(Shape()), x.rank());
  if (!node.flag("noop_with_empty_axes") && axes.empty()) axes = axes_between(0, x.rank());
  const bool takes_extreme = name == "ReduceMax" || name == "ReduceMin" || name == "ReduceLogSumExp";
  const Term neutral = takes_extreme ? extreme_like(x, name == "ReduceMin") : x.like(name == "ReduceProd" ? 1 : 0);
  const Sizes sizes = after_reducing(node, sizes_of(x), axes);
  node.replace_input(0, masked(x, axes, neutral));
  Sizes reduced;
  for (const int axis : axes) reduced.push_back(sizes_of(x)[axis]);
  const Size count = product(reduced);
  if (name != "ReduceMean" || count.known()) return {site.bounds.sized(site.plain()[0], sizes)};
  const Term mean = node.input().reduce(Reduce::Kind::sum, axes) / count.term(node.graph()).cast(x.type());
  return {site.bounds.sized(mean.reshape(bound_of(sizes)), sizes)};
}

Terms extreme_position_rule(const Site& site) {
  OnnxNode& node = site.node;
  const Term x = node.input();
  const int axis = node.axis(x, 0);
  const Size length = sizes_of(x)[axis];
  site.bounds.require(is_below(0, length), "the axis is empty");
  node.replace_input(0, masked(x, {axis}, extreme_like(x, node.op_type() == "ArgMin")));
  Term position = site.plain()[0];
  // Padding wins only as the last of equals.
  if (!length.known() && node.flag("select_last_index")) position = minimum(position, (length - 1).term(node.graph()));
  return {site.bounds.sized(position, after_reducing(node, sizes_of(x), {axis}))};
}

Terms softmax_rule(const Site& site) {
  constexpr int64_t first_opset_with_one_axis = 13;
  OnnxNode& node = site.node;
  const Term x = node.input();
  const bool has_one_axis = node.opset() >= first_opset_with_one_axis;
  const int axis = node.axis(x, has_one_axis ? -1 : std::min(1, x.rank() - 1));
  node.replace_input(0, masked(x, axes_between(axis, has_one_axis ? axis + 1 : x.rank()), extreme_like(x, false)));
  return {site.bounds.sized(site.plain()[0], sizes_of(x))};
}

Terms cumulative_rule(const Site& site) {
  const Term x = site.node.input();
  const int axis = checked_axis(site.node.integer_input(1), x.rank());
  site.node.replace_input(0, masked(x, {axis}, x.like(site.node.op_type() == "CumProd" ? 1 : 0)));
  return {site.bounds.sized(site.plain()[0], sizes_of(x))};
}

Terms top_k_rule(const Site& site) {
  OnnxNode& node = site.node;
  Bounds& bounds = site.bounds;
  const Term x = node.input();
  const int axis = node.axis(x, -1);
  const bool largest = node.flag("largest", true);
  node.ignore({"sorted"});
  Sizes sizes = sizes_of(x);
  const Size length = sizes[axis], k = node.has("k") ? node.integer("k") : site.number(1);
  bounds.require(smaller(1 - is_below(length, k), 1 - is_below(k, 0)), "k does not suit the size of the axis");
  sizes[axis] = clamped(k, 0, x.size(axis));
  const Terms found =
      masked(x, {axis}, extreme_like(x, !largest)).apply_multi(TopK{axis, bound_of(sizes)[axis], largest});
  if (!bounds.speculates()) bounds.note_indices(found[1], length);
  return {bounds.sized(found[0], sizes), bounds.sized(found[1], sizes)};
}

Terms matmul_rule(const Site& site) {
  Bounds& bounds = site.bounds;
  Term a = site.node.input(0), b = site.node.input(1);
  if (a.rank() < 2 || b.rank() < 2) fail("a vector's size depends on the data");
  Sizes left = sizes_of(a), right = sizes_of(b);
  right.end()[-2] = left.back();
  b = masked(bounds.conformed(b, right), {b.rank() - 2}, b.like(0));
  a = masked(a, {a.rank() - 1}, a.like(0));
  Sizes sizes = bounds.broadcast({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
  const auto with_matrix = [&](const Size& rows, const Size& columns) {
    Sizes all = sizes;
    all.insert(all.end(), {rows, columns});
    return all;
  };
  site.node.replace_input(0, bounds.stretched(a, with_matrix(left.end()[-2], left.back())));
  site.node.replace_input(1, bounds.stretched(b, with_matrix(left.back(), right.back())));
  return {bounds.sized(site.plain()[0], with_matrix(left.end()[-2], right.back()))};
}

/// For an operator that treats the positions along the first `count` axes of its first input apart.
Terms along_leading_axes(const Site& site, int count) {
  site.require_fixed_from(1);
  const Term x = site.node.input();
  const Sizes given = sizes_of(x);
  for (int axis = count; axis < x.rank(); ++axis) {
    if (!given[axis].known()) fail("the size of axis {} depends on the data", axis);
  }
  Terms results = site.plain();
  for (Term& result : results) {
    if (!result) continue;
    Sizes sizes = as_sizes(result.shape());
    for (int axis = 0; axis < count; ++axis) {
      if (result.size(axis) != x.size(axis)) fail("it changes an axis whose size depends on the data");
      sizes[axis] = given[axis];
    }
    result = site.bounds.sized(result, sizes);
  }
  return results;
}

Terms batch_rule(const Site& site) {
  if (site.node.flag("transA") || site.node.flag("training_mode")) fail("it combines along the first axis");
  return along_leading_axes(site, 1);
}

Terms layer_norm_rule(const Site& site) { return along_leading_axes(site, site.node.axis(site.node.input(), -1)); }

Terms quantizer_rule(const Site& site) { return along_leading_axes(site, site.node.input().rank()); }

Terms resize_rule(const Site& site) {
  const Term x = site.node.input(), wanted = site.node.optional_input(3);
  if (wanted && !wanted.constant()) {
    const Sizes sizes = site.list("sizes", 3);
    if (sizes.empty() || std::ssize(sizes) != x.rank() || sizes[0] != sizes_of(x)[0] ||
        !std::all_of(sizes.begin() + 1, sizes.end(), is_fixed)) {
      fail("its sizes depend on the data");
    }
    site.node.replace_input(3, constant(x.graph(), make_tensor({x.rank()}, bound_of(sizes))));
  }
  return along_leading_axes(site, 1);
}

Terms grid_sample_rule(const Site& site) {
  const Term x = site.node.input(0), grid = site.node.input(1);
  if (x.rank() != grid.rank() || x.rank() < 3) fail("the grid does not suit the pictures");
  Sizes sizes = sizes_of(grid), pictures = as_sizes(x.shape());
  pictures[0] = sizes[0];
  if (!product(sizes_of(x), 1).known() || !sizes.back().known()) fail("the pictures' size depends on the data");
  site.node.replace_input(0, site.bounds.conformed(x, pictures));
  sizes.pop_back();
  sizes.insert(sizes.begin() + 1, pictures[1]);
  return {site.bounds.sized(site.plain()[0], sizes)};
}

}  // namespace

Terms elementwise_rule(const Site& site) {
  OnnxNode& node = site.node;
  if (node.has("axis")) fail("it broadcasts as opset 6 did");
  const std::string& name = node.op_type();
  const int operands = name == "CastLike" || name == "Clip" || name == "Dropout" ? 1 : node.input_count();
  Sizes sizes;
  for (int i = 0; i < operands; ++i) {
    if (node.optional_input(i)) sizes = site.bounds.broadcast(sizes, sizes_of(node.input(i)));
  }
  bound_of(sizes);
  for (int i = 0; i < operands; ++i) {
    if (node.optional_input(i)) node.replace_input(i, site.bounds.stretched(node.input(i), sizes));
  }
  Terms results = site.plain();
  for (Term& result : results) result = site.bounds.sized(result.expand(bound_of(sizes)), sizes);
  return results;
}

std::span<const Rule> arithmetic_rules() {
  static constexpr Rule rules[] = {
      {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
       "ReduceSumSquare",
       reduction_rule},
      {"ArgMax ArgMin", extreme_position_rule},
      {"Hardmax LogSoftmax Softmax", softmax_rule},
      {"CumProd CumSum", cumulative_rule},
      {"TopK", top_k_rule},
      {"MatMul", matmul_rule},
      {"AveragePool BatchNormalization Conv ConvTranspose DepthToSpace FusedConv Gemm GlobalAveragePool GlobalMaxPool "
       "GroupNormalization InstanceNormalization LRN MaxPool SpaceToDepth Upsample",
       batch_rule},
      {"LayerNormalization", layer_norm_rule},
      {"DequantizeLinear QuantizeLinear Trilu", quantizer_rule},
      {"Resize", resize_rule},
      {"GridSample", grid_sample_rule},
  };
  return rules;
}

}  // namespace kiln::importing::bounded
