// Constants that cannot broadcast because the exporter dropped their axes of size 1, as PyTorch did up to 1.10.

#include "repair/checker.h"

namespace kiln::repair {
namespace {

/// A constant input of a node, and the shape that it must broadcast to.
struct Operand {
  const Node* node = nullptr;
  size_t input = 0;
  Tensor value;
  std::string other;  ///< the tensor that sets the shape
  Shape target;
};

bool broadcasts(const Shape& a, const Shape& b) {
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const int64_t left = a[a.size() - back], right = b[b.size() - back];
    if (left != right && left != 1 && right != 1) return false;
  }
  return true;
}

std::optional<Shape> target_in(const ShapeInference& inference, const Node& node, const std::string& other) {
  const KnownTensor* known = inference.find(other);
  if (known == nullptr) return std::nullopt;
  if (!is(&node, "Expand")) return known->type.shape;
  return known->constant ? std::optional(to_vector<int64_t>(known->constant)) : std::nullopt;
}

std::vector<Operand> low_rank_operands(const ModelIndex& model) {
  std::vector<Operand> operands;
  for (const Node* node : model.nodes()) {
    if (!is(node,
            "Add Sub Mul Div Pow Min Max Sum Mean Mod PRelu Where Equal Less Greater LessOrEqual GreaterOrEqual "
            "Expand"))
      continue;
    for (size_t input = 0; input < (is(node, "Expand") ? 1 : node->inputs.size()); ++input) {
      const std::string name = node->inputs[input];
      const KnownTensor* known = model.inference().find(name);
      if (known == nullptr || !known->constant || known->constant.count() < 2) continue;
      Operand operand{node, input, known->constant};
      for (const std::string& other : node->inputs) {
        const Shape target = other == name ? Shape() : target_in(model.inference(), *node, other).value_or(Shape());
        if (target.size() <= operand.target.size()) continue;
        operand.other = other;
        operand.target = target;
      }
      if (operand.target.size() > operand.value.shape().size()) operands.push_back(std::move(operand));
    }
  }
  return operands;
}

/// Every way to spread `sizes`, in order, over equal sizes of `target`.
void place(const Shape& sizes, const Shape& target, Shape& shape, std::vector<Shape>& found) {
  constexpr size_t enough = 16;
  if (found.size() == enough) return;
  if (shape.size() == target.size()) {
    if (sizes.empty()) found.push_back(shape);
    return;
  }
  shape.push_back(1);
  place(sizes, target, shape, found);
  if (!sizes.empty() && sizes[0] == target[shape.size() - 1]) {
    shape.back() = sizes[0];
    place({sizes.begin() + 1, sizes.end()}, target, shape, found);
  }
  shape.pop_back();
}

std::vector<Shape> restorations(const ModelIndex& model, const Operand& operand) {
  Shape sizes = operand.value.shape(), shape;
  std::erase(sizes, 1);
  std::vector<Shape> found;
  place(sizes, operand.target, shape, found);
  // A dynamic axis matches by chance, at one set of input shapes only.
  if (const std::optional<Shape> later = target_in(model.inferences().back(), *operand.node, operand.other)) {
    std::erase_if(found, [&](const Shape& one) { return !broadcasts(one, *later); });
  }
  return found;
}

/// A YOLO head multiplies [batch, anchors, height, width, 2] by each anchor's width and height.
bool is_yolo_anchors(const Operand& operand) {
  const Shape& target = operand.target;
  return is(operand.node, "Mul Expand") && target.size() == 5 && target[4] == 2 &&
         operand.value.shape() == Shape{target[1], 2};
}

void report_squeezed(Checker& checker, const Operand& operand) {
  const ModelIndex& model = checker.model;
  const std::string& name = operand.node->inputs[operand.input];
  const std::vector<Shape> shapes =
      is_yolo_anchors(operand) ? std::vector<Shape>{{1, operand.target[1], 1, 1, 2}} : restorations(model, operand);
  if (shapes.empty()) return;
  std::string message =
      fmt::format("the constant \"{}\" ({}, {}) has lost the axes of size 1 that line it up with \"{}\" ({}, {})", name,
                  to_string(operand.value.shape()), model.origin(name), operand.other, to_string(operand.target),
                  model.origin(operand.other));
  if (shapes.size() > 1) message += fmt::format("; it could be {} or {}", to_string(shapes[1]), to_string(shapes[0]));
  Fault& fault =
      checker.report("squeezed-constant", Severity::error, operand.node, message)
          .tensorrt_logs("broadcast dimensions must be conformable")
          .remedy("give the constant its full rank in the model's code, or export with PyTorch 1.11 or later");
  if (shapes.size() > 1) return;
  fault.repaired_by("restore its shape to " + to_string(shapes[0]), [operand, name, shape = shapes[0]](Editor& editor) {
    const std::string restored = editor.constant(editor.model().known_value(name).reshaped(shape), name);
    editor.edit(*operand.node).inputs[operand.input] = restored;
  });
}

}  // namespace

void find_squeezed_constants(Checker& checker) {
  const std::vector<Operand> operands = low_rank_operands(checker.model);
  const auto is_refused = [&](const Operand& operand) {
    return checker.model.import_fault(*operand.node) != nullptr && !broadcasts(operand.value.shape(), operand.target);
  };
  // Anchors also broadcast, wrongly, over a grid that is as wide as they are many. The other grids give them away.
  const bool are_anchors_squeezed = std::any_of(operands.begin(), operands.end(), [&](const Operand& operand) {
    return is_refused(operand) && is_yolo_anchors(operand);
  });
  for (const Operand& operand : operands) {
    if (is_refused(operand) || (are_anchors_squeezed && is_yolo_anchors(operand))) report_squeezed(checker, operand);
  }
}

}  // namespace kiln::repair
