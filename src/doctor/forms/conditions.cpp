#include "doctor/forms/form.h"

namespace kiln::doctor {
namespace {

/// Every value, for a list.
Names words_of(const Node& node, std::string_view name) {
  const onnx::Attribute* attribute = node.attribute(name);
  if (attribute == nullptr) return {};
  Names words = attribute->strings;
  for (const int64_t number : attribute->integers) words.push_back(std::to_string(number));
  return words;
}

Condition has_value(std::string_view name, std::string_view values, bool is_in_list) {
  return [=](const ModelIndex&, const Node& node) {
    return std::ranges::any_of(words_of(node, name),
                               [&](const auto& word) { return is_listed(word, values) == is_in_list; });
  };
}

}  // namespace

std::vector<int64_t> folded_ints(const ModelIndex& model, const std::string& name) {
  const Tensor value = model.folded(name);
  return value ? to_vector<int64_t>(value) : std::vector<int64_t>();
}

int64_t size_along(const ModelIndex& model, const std::string& name, int64_t axis) {
  const Shape shape = model.shape(name).value_or(Shape());
  return axis < -std::ssize(shape) || axis >= std::ssize(shape) ? -1 : shape[checked_axis(axis, shape.size())];
}

bool has_empty_axes(const ModelIndex& model, const Node& node) {
  return model.stored(node.inputs[1]) && model.stored(node.inputs[1]).count() == 0;
}

bool reduces_nothing(const ModelIndex& model, const Node& node) {
  return int_of(node, "noop_with_empty_axes", 0) != 0 && (node.inputs[1].empty() || has_empty_axes(model, node));
}

bool always(const ModelIndex& /*model*/, const Node& /*node*/) { return true; }

Condition both(Condition a, Condition b) {
  return [a = std::move(a), b = std::move(b)](const ModelIndex& model, const Node& node) {
    return a(model, node) && b(model, node);
  };
}

Condition negated(Condition condition) {
  return
      [condition = std::move(condition)](const ModelIndex& model, const Node& node) { return !condition(model, node); };
}

Condition has_attribute(std::string_view name) {
  return [=](const ModelIndex&, const Node& node) { return node.attribute(name) != nullptr; };
}

Condition attribute_in(std::string_view name, std::string_view values) { return has_value(name, values, true); }
Condition attribute_not(std::string_view name, std::string_view values) { return has_value(name, values, false); }

Condition has_input(size_t input) {
  return [=](const ModelIndex&, const Node& node) { return !node.inputs[input].empty(); };
}

Condition opset_from(int64_t version) {
  return [=](const ModelIndex& model, const Node&) { return model.opset() >= version; };
}

Condition rank_outside(int64_t least, int64_t most) {
  return [=](const ModelIndex& model, const Node& node) {
    const std::optional<Shape> shape = model.shape(node.inputs[0]);
    return shape && (std::ssize(*shape) < least || std::ssize(*shape) > most);
  };
}

Condition is_dynamic_from_axis(size_t axis) {
  return [=](const ModelIndex& model, const Node& node) {
    // Where inference does not reach, every size looks dynamic.
    if (model.inferences().back().find(node.inputs[0]) == nullptr) return false;
    const Shape shape = model.shape(node.inputs[0]).value_or(Shape());
    return shape.size() > axis && std::find(shape.begin() + static_cast<int64_t>(axis), shape.end(), -1) != shape.end();
  };
}

}  // namespace kiln::doctor
