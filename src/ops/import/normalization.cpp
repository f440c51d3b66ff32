#include "ops/import/table.h"
#include "ops/import/window.h"
#include "ops/support.h"

namespace kiln::importing {
namespace {

constexpr float default_epsilon = 1e-5F;

Term mean_square(Term x, const std::vector<int>& axes) { return (x * x).reduce(Reduce::Kind::mean, axes); }

/// Input `index`, shaped to broadcast along the channels of the first.
Term per_channel(OnnxNode& node, int index) {
  const Term x = node.input();
  const Term parameter = node.input(index).cast(x.type());
  if (x.rank() < 2) return parameter;
  if (parameter.rank() == x.rank() - 1 && parameter.size(0) == x.size(1) && parameter.count() != x.size(1)) {
    return parameter;  // opsets 7 and 8 allow one for every element
  }
  if (parameter.count() != x.size(1)) {
    fail("input {} has {} elements, but there are {} channels", index, parameter.count(), x.size(1));
  }
  return parameter.along_axis(1, x.rank());
}

Terms batch_norm(OnnxNode& node) {
  node.ignore({"momentum"});
  if (node.flag("training_mode") || node.has_output(1)) {
    throw Error("training mode is not supported", "call model.eval() before exporting");
  }
  const Term deviation = (per_channel(node, 4) + node.real("epsilon", default_epsilon)).map(ScalarOp::sqrt);
  const Term gain = per_channel(node, 1) / deviation;
  return {node.input() * gain + (per_channel(node, 2) - per_channel(node, 3) * gain)};
}

Terms instance_norm(OnnxNode& node) {
  const Term x = node.input();
  const Term normal = x.apply(Normalize{axes_between(2, x.rank()), node.real("epsilon", default_epsilon)});
  return {normal * per_channel(node, 1) + per_channel(node, 2)};
}

Terms group_norm(OnnxNode& node) {
  node.ignore({"stash_type"});
  const Term x = node.input();
  const int64_t groups = node.integer("num_groups");
  require_extents({groups}, 1, "groups");
  const int64_t members = x.size(1) / groups;
  const Term grouped = x.reshape({x.size(0), groups, members, count_between(x.shape(), 2, x.rank())});
  const Term normal = grouped.apply(Normalize{{2, 3}, node.real("epsilon", default_epsilon)}).reshape(x.shape());
  // Opset 18 has a scale and a bias for each group, and later ones for each channel.
  const auto parameter = [&](int index) {
    if (node.input(index).count() != groups) return per_channel(node, index);
    return node.input(index).reshape({groups, 1}).expand({groups, members}).along_axis(1, x.rank());
  };
  return {normal * parameter(1) + parameter(2)};
}

Terms layer_norm(OnnxNode& node) {
  node.ignore({"stash_type"});
  const Term x = node.input();
  const std::vector<int> axes = axes_between(node.axis(x, -1), x.rank());
  const float epsilon = node.real("epsilon", default_epsilon);
  Term y = x.apply(Normalize{axes, epsilon}) * node.input(1);
  if (const Term bias = node.optional_input(2)) y = y + bias;
  if (!node.has_output(1) && !node.has_output(2)) return {y};
  const Term mean = x.reduce(Reduce::Kind::mean, axes);
  const Term inverse_deviation = (mean_square(x - mean, axes) + epsilon).map(ScalarOp::sqrt).map(ScalarOp::reciprocal);
  node.gives_declared_types();
  return {y.cast(node.declared_type(0)), mean.cast(DataType::float32), inverse_deviation.cast(DataType::float32)};
}

Term over_root_mean_square(Term x, const std::vector<int>& axes, float epsilon) {
  return x / (mean_square(x, axes) + epsilon).map(ScalarOp::sqrt);
}

Terms rms_norm(OnnxNode& node) {
  node.ignore({"stash_type"});
  const Term x = node.input();
  return {over_root_mean_square(x, axes_between(node.axis(x, -1), x.rank()), node.real("epsilon", default_epsilon)) *
          node.input(1)};
}

constexpr float onnx_runtime_epsilon = 1e-12F;

/// Over the last axis, with input `index` as the scale and the next one as the shift.
Term last_axis_norm(OnnxNode& node, Term x, int index) {
  const Term y = x.apply(Normalize{{x.rank() - 1}, node.real("epsilon", onnx_runtime_epsilon)}) * node.input(index);
  return node.optional_input(index + 1) ? y + node.input(index + 1) : y;
}

Term skip_sum(OnnxNode& node, int bias_index) {
  const Term bias = node.optional_input(bias_index);
  return (bias ? node.input(0) + bias : node.input(0)) + node.input(1);
}

Terms skip_layer_norm(OnnxNode& node) {
  const Term sum = skip_sum(node, 4);
  return {last_axis_norm(node, sum, 2), {}, {}, sum};
}

Terms skip_rms_norm(OnnxNode& node) {
  const Term sum = skip_sum(node, 3);
  return {over_root_mean_square(sum, {sum.rank() - 1}, node.real("epsilon", onnx_runtime_epsilon)) * node.input(2),
          {},
          {},
          sum};
}

Terms embed_layer_norm(OnnxNode& node) {
  enum Input { word_ids, segment_ids, words, places, segments, scale, shift, mask, place_ids };
  const Term ids = node.input(word_ids);
  const Term given_places = node.optional_input(place_ids);
  Term sum = node.input(words).gather(0, ids) +
             node.input(places).gather(0, given_places ? given_places : positions(node.graph(), ids.size(1)));
  if (node.optional_input(segment_ids)) sum = sum + node.input(segments).gather(0, node.input(segment_ids));
  const Term flags = node.optional_input(mask) ? node.input(mask) : ids.like(0).expand(ids.shape());
  const Term lengths = equal_to(flags, flags.like(1)).cast(DataType::int32).reduce(Reduce::Kind::sum, {1}).flat();
  return {last_axis_norm(node, sum, scale), lengths, sum};
}

Terms lp_norm(OnnxNode& node) {
  const Term x = node.input();
  const int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) fail("p must be 1 or 2, but is {}", p);
  const Term total = (p == 1 ? x.map(ScalarOp::abs) : x * x).reduce(Reduce::Kind::sum, {node.axis(x, -1)});
  return {x / either(equal_to(total, x.like(0)), x.like(1), p == 1 ? total : total.map(ScalarOp::sqrt))};
}

Terms mean_variance_norm(OnnxNode& node) {
  const Term x = node.input();
  std::vector<int> axes = checked_axes(node.integers("axes").value_or(Shape{0, 2, 3}), x.rank());
  if (axes.empty()) axes = axes_between(0, x.rank());
  const Term centred = x - x.reduce(Reduce::Kind::mean, axes);
  return {centred / (mean_square(centred, axes).map(ScalarOp::sqrt) + node.real("epsilon", 1e-9F))};
}

}  // namespace

OperatorFamily normalization_operators() {
  static constexpr Operator operators[] = {
      {"BatchNormalization", batch_norm, 0, "Training mode is refused"},
      {"GroupNormalization", group_norm},
      {"InstanceNormalization", instance_norm},
      {"LayerNormalization", layer_norm},
      {"LpNormalization", lp_norm},
      {"MeanVarianceNormalization", mean_variance_norm},
      {"RMSNormalization", rms_norm},
      {"SimplifiedLayerNormalization", rms_norm, 0, "ONNX Runtime's name for RMSNormalization"},
      from_onnx_runtime("EmbedLayerNormalization", embed_layer_norm),
      from_onnx_runtime("SkipLayerNormalization", skip_layer_norm),
      from_onnx_runtime("SkipSimplifiedLayerNormalization", skip_rms_norm),
  };
  return {"Normalisation", operators};
}

}  // namespace kiln::importing
