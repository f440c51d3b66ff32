#include "doctor/bounds.h"

#include <cmath>

#include "edit/values.h"

namespace kiln::doctor {
namespace {

Interval spanning(std::initializer_list<double> values) { return {std::min(values), std::max(values)}; }

}  // namespace

Bounds::Bounds(const ModelIndex& model) : model_(model) {
  for (const Node* node : model.nodes()) {
    for (size_t output = 0; output < node->outputs.size(); ++output) {
      const std::optional<Interval> found = of_result(*node, output);
      if (found && std::isfinite(found->magnitude())) known_[node->outputs[output]] = *found;
    }
  }
}

std::optional<Interval> Bounds::of(const std::string& name) const {
  if (const auto found = known_.find(name); found != known_.end()) return found->second;
  const KnownTensor* known = model_.inference().find(name);
  if (known == nullptr || !known->constant) return std::nullopt;
  const Extremes extremes = extremes_of(known->constant);
  return extremes.all_finite ? std::optional(Interval{extremes.least, extremes.most}) : std::nullopt;
}

std::optional<Interval> Bounds::of_index(const Node& node) const {
  const KnownTensor* data = model_.inference().find(node.inputs[0]);
  const std::optional<Shape> shape = data != nullptr ? data->type.shape : std::optional<Shape>();
  const int64_t axis = int_of(node, "axis", is(&node, "TopK") ? -1 : 0);
  if (!shape || axis < -std::ssize(*shape) || axis >= std::ssize(*shape)) return std::nullopt;
  return Interval{0, static_cast<double>((*shape)[checked_axis(axis, shape->size())] - 1)};
}

std::optional<Interval> Bounds::of_arithmetic(const Node& node) const {
  const auto is_computed = [&](size_t input) { return known_.contains(node.inputs[input]); };
  const std::optional<Interval> a = is_computed(0) || is_computed(1) ? of(node.inputs[0]) : std::nullopt;
  const std::optional<Interval> b = a ? of(node.inputs[1]) : std::nullopt;
  if (!b) return std::nullopt;
  if (is(&node, "Add")) return Interval{a->least + b->least, a->most + b->most};
  if (is(&node, "Sub")) return Interval{a->least - b->most, a->most - b->least};
  if (is(&node, "Mul"))
    return spanning({a->least * b->least, a->least * b->most, a->most * b->least, a->most * b->most});
  if (is(&node, "Mod") && b->least > 0 && a->least >= 0) return Interval{0, b->most};
  if (is(&node, "Div") && b->least > 0) return spanning({0, a->least / b->least, a->most / b->least});
  if (is(&node, "Pow") && a->least >= 0 && b->least > 0) {
    return spanning({0, std::pow(a->most, b->least), std::pow(a->most, b->most)});
  }
  return std::nullopt;
}

std::optional<Interval> Bounds::of_result(const Node& node, size_t output) const {
  if (is(&node, "Sigmoid HardSigmoid Softmax")) return Interval{0, 1};
  if (is(&node, "Cast") && model_.type(node.inputs[0]) == DataType::boolean) return Interval{0, 1};
  if (is(&node, "ArgMax ArgMin") || (is(&node, "TopK") && output == 1)) return of_index(node);
  if (is(&node, "Add Sub Mul Div Mod Pow")) return of_arithmetic(node);
  if (output > 0 && !is(&node, "Split")) return std::nullopt;
  const auto first = known_.find(node.inputs[0]);
  if (first == known_.end()) return std::nullopt;
  if (moves_values(&node) || is(&node, "Cast TopK ReduceMax ReduceMin")) return first->second;
  if (is(&node, "Conv") && is(model_.producer(node.inputs[0]), "Softmax Transpose") && node.inputs[2].empty()) {
    // YOLOv8 averages its box sizes under a Softmax with such a convolution.
    const std::optional<Interval> weights = first->second.magnitude() <= 1 ? of(node.inputs[1]) : std::nullopt;
    return weights ? std::optional(spanning({0, weights->least, weights->most})) : std::nullopt;
  }
  if (!is(&node, "Concat ScatterND")) return std::nullopt;
  Interval whole = first->second;
  for (size_t input = is(&node, "ScatterND") ? 2 : 1; input < node.inputs.size(); ++input) {
    const std::optional<Interval> part = of(node.inputs[input]);
    if (!part) return std::nullopt;
    whole = spanning({whole.least, whole.most, part->least, part->most});
  }
  return whole;
}

}  // namespace kiln::doctor
