#include "edit/input_shapes.h"

#include "base/text.h"
#include "edit/nodes.h"

namespace kiln::edit {
namespace {

constexpr int64_t picture_sizes[] = {256, 640, 224, 320, 416, 512, 1280, 1024, 384, 608, 300};
constexpr int64_t other_sizes[] = {16, 64, 8, 128};  // smaller ones would broadcast by chance
constexpr int64_t other_batches[] = {2, 4, 8, 16, 32};
constexpr int64_t colors = 3;
/// The largest stride of common detectors.
constexpr int64_t picture_step = 64;

enum class Role { batch, color, picture, other };

Role role_of(const Shape& declared, size_t axis) {
  if (axis == 0 && declared.size() > 1) return Role::batch;
  if (declared.size() != 4) return Role::other;
  const bool is_channels_last = declared[1] < 0 && declared[3] > 0 && declared[3] <= 4;
  return axis == 1 && !is_channels_last ? Role::color : Role::picture;
}

/// Sets each dynamic size to `choose(role, its size so far)`. Axes that share a symbol share a size.
Shapes with_dynamic_sizes(const onnx::Model& model, Shapes shapes,
                          const std::function<int64_t(Role, int64_t)>& choose) {
  std::map<std::string, int64_t> by_symbol;
  for (const onnx::ValueInfo& input : onnx::required_inputs(model.graph)) {
    const std::optional<Shape> declared = onnx::declared_shape(input);
    if (!declared) continue;
    Shape& shape = shapes.try_emplace(input.name, *declared).first->second;
    for (size_t axis = 0; axis < std::min(shape.size(), declared->size()); ++axis) {
      if ((*declared)[axis] >= 0) continue;
      shape[axis] = choose(role_of(*declared, axis), shape[axis]);
      const std::string& symbol = (*input.shape)[axis].symbol;
      if (symbol.size() > 1 || (symbol.size() == 1 && symbol != "?")) {
        shape[axis] = by_symbol.try_emplace(symbol, shape[axis]).first->second;
      }
    }
  }
  return shapes;
}

Shapes by_input_name(const onnx::Model& model, Shapes given) {
  const std::vector<onnx::ValueInfo> inputs = onnx::required_inputs(model.graph);
  if (auto unnamed = given.extract("")) {
    if (inputs.size() != 1) fail("the model has {} inputs, so a shape needs its input's name", inputs.size());
    given[inputs[0].name] = unnamed.mapped();
  }
  return given;
}

bool has_dynamic_picture(const onnx::Model& model) {
  bool found = false;
  with_dynamic_sizes(model, {}, [&](Role role, int64_t size) {
    found |= role == Role::picture;
    return size;
  });
  return found;
}

/// Sizes that suit the inputs, the likeliest first. A pair is a height and a width.
std::vector<std::pair<int64_t, int64_t>> likely_sizes(const onnx::Model& model) {
  std::vector<std::pair<int64_t, int64_t>> sizes;
  if (!has_dynamic_picture(model)) {
    for (const int64_t size : other_sizes) sizes.emplace_back(size, size);
    return sizes;
  }
  for (const int64_t size : picture_sizes) sizes.emplace_back(size, size);
  const std::string exported = metadata_of(model, "imgsz");
  const std::vector<std::string_view> sides = split(exported, "[](), ");
  if (!sides.empty()) {
    const int64_t height = parse_integer(sides.front()).value_or(0), width = parse_integer(sides.back()).value_or(0);
    if (height > 0 && width > 0) sizes.insert(sizes.begin() + 1, {height, width});
  }
  return sizes;
}

std::vector<Shapes> candidates(const onnx::Model& model, const ShapeHints& options) {
  const Shapes given = by_input_name(model, options.given);
  std::vector<Shapes> all;
  const auto add = [&](int64_t batch, std::pair<int64_t, int64_t> sides) {
    const Shapes shapes = with_dynamic_sizes(model, given, [&](Role role, int64_t size) {
      if (size >= 0) return size;
      if (role == Role::batch) return batch;
      if (role == Role::color) return colors;
      std::swap(sides.first, sides.second);
      return sides.second;
    });
    if (std::find(all.begin(), all.end(), shapes) == all.end()) all.push_back(shapes);
  };
  const auto sizes = likely_sizes(model);
  for (const auto& sides : sizes) add(options.batch, sides);
  for (const int64_t batch : other_batches) add(batch, sizes[0]);
  return all;
}

bool has_shape_fault(const ShapeInference& inference) {
  return std::any_of(inference.faults.begin(), inference.faults.end(),
                     [](const auto& one) { return !one.unknown_operator; });
}

/// At the first of `choices` that is new, and that the model accepts as well as it does the shapes of `first`.
std::optional<ShapeInference> first_accepted(const onnx::Model& model, const ShapeInference& first,
                                             const std::vector<Shapes>& choices) {
  std::set<Shapes> tried = {first.shapes};
  for (const Shapes& shapes : choices) {
    if (!tried.insert(shapes).second) continue;
    ShapeInference inference = infer_shapes(model, {.shapes = shapes});
    if (inference.faults.size() <= first.faults.size() && inference.tensors.size() >= first.tensors.size())
      return inference;
  }
  return std::nullopt;
}

}  // namespace

bool needs_guess(const onnx::Model& model, const Shapes& given) {
  bool is_dynamic = false;
  with_dynamic_sizes(model, by_input_name(model, given), [&](Role, int64_t size) {
    is_dynamic |= size < 0;
    return size;
  });
  return is_dynamic;
}

ShapeInference infer_at_usual_shapes(const onnx::Model& model, const ShapeHints& options) {
  std::optional<ShapeInference> best;
  for (const Shapes& shapes : candidates(model, options)) {
    ShapeInference inference = infer_shapes(model, {.shapes = shapes});
    if (!has_shape_fault(inference)) return inference;
    if (!best || inference.tensors.size() > best->tensors.size()) best = std::move(inference);
  }
  return std::move(best).value();
}

std::optional<ShapeInference> infer_at_other_shapes(const onnx::Model& model, const ShapeInference& first) {
  struct Change {
    int64_t more_batch, growth, more_growth;
  };
  // Unequal growth tells height from width; a model may accept only square pictures, or only one batch.
  constexpr Change changes[] = {{1, 1, 1}, {1, 1, 0}, {0, 1, 1}, {0, 1, 0}, {1, 2, 2}, {0, 2, 2}, {1, 0, 0}};
  std::vector<Shapes> larger;
  for (Change change : changes) {
    const Shapes shapes = with_dynamic_sizes(model, first.shapes, [&](Role role, int64_t size) {
      if (role == Role::batch) return size + change.more_batch;
      if (role == Role::color) return size;
      const int64_t steps = std::exchange(change.growth, change.growth + change.more_growth);
      return size + steps * (role == Role::picture ? picture_step : size);
    });
    larger.push_back(shapes);
  }
  return first_accepted(model, first, larger);
}

std::optional<ShapeInference> infer_at_small_shapes(const onnx::Model& model, const ShapeInference& first) {
  std::vector<Shapes> smaller;
  for (const int64_t factor : {1, 2, 4}) {
    smaller.push_back(with_dynamic_sizes(model, first.shapes, [&](Role role, int64_t size) {
      if (role == Role::batch || role == Role::color) return size;
      return std::min(size, role == Role::picture ? factor * picture_step / 2 : factor);
    }));
  }
  return first_accepted(model, first, smaller);
}

Shapes with_batch(const onnx::Model& model, Shapes shapes, int64_t batch) {
  return with_dynamic_sizes(model, std::move(shapes),
                            [&](Role role, int64_t size) { return role == Role::batch ? batch : size; });
}

bool share_dynamic_picture(const onnx::Model& model, const Shapes& a, const Shapes& b) {
  const auto pictures = [&](const Shapes& shapes) {
    return with_dynamic_sizes(model, shapes, [](Role role, int64_t size) { return role == Role::picture ? size : 0; });
  };
  return has_dynamic_picture(model) && pictures(a) == pictures(b);
}

std::string describe(const Shapes& shapes) {
  Names parts;
  for (const auto& [name, shape] : shapes) parts.push_back(name + "=" + to_string(shape));
  return joined(parts, ", ");
}

}  // namespace kiln::edit
