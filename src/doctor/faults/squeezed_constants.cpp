// Constants that cannot broadcast because the exporter dropped their axes of size 1, as PyTorch did up to 1.10.

#include "doctor/fault.h"

namespace kiln::doctor {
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

std::optional<Shape> target_in(const Trial& trial, const Node& node, const std::string& other) {
  const KnownTensor* known = find_tensor(trial, other);
  if (known == nullptr) return std::nullopt;
  if (!is(&node, "Expand")) return known->type.shape;
  return known->constant ? std::optional(to_vector<int64_t>(known->constant)) : std::nullopt;
}

std::vector<Operand> low_rank_operands(const Patient& patient) {
  std::vector<Operand> operands;
  for (const Node* node : patient.nodes()) {
    if (!is(node,
            "Add Sub Mul Div Pow Min Max Sum Mean Mod PRelu Where Equal Less Greater LessOrEqual GreaterOrEqual "
            "Expand"))
      continue;
    for (size_t input = 0; input < (is(node, "Expand") ? 1 : node->inputs.size()); ++input) {
      const std::string name = node->inputs[input];
      const KnownTensor* known = find_tensor(patient.trial(), name);
      if (known == nullptr || !known->constant || known->constant.count() < 2) continue;
      Operand operand{node, input, known->constant};
      for (const std::string& other : node->inputs) {
        const Shape target = other == name ? Shape() : target_in(patient.trial(), *node, other).value_or(Shape());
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

std::vector<Shape> restorations(const Patient& patient, const Operand& operand) {
  Shape sizes = operand.value.shape(), shape;
  std::erase(sizes, 1);
  std::vector<Shape> found;
  place(sizes, operand.target, shape, found);
  // An open axis matches by chance, at one trial only.
  if (const std::optional<Shape> later = target_in(patient.trials().back(), *operand.node, operand.other)) {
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

void report_squeezed(Exam& exam, const Operand& operand) {
  const Patient& patient = exam.patient;
  const std::string& name = operand.node->inputs[operand.input];
  const std::vector<Shape> shapes =
      is_yolo_anchors(operand) ? std::vector<Shape>{{1, operand.target[1], 1, 1, 2}} : restorations(patient, operand);
  if (shapes.empty()) return;
  std::string message =
      fmt::format("the constant \"{}\" ({}, {}) has lost the axes of size 1 that line it up with \"{}\" ({}, {})", name,
                  to_string(operand.value.shape()), patient.origin(name), operand.other, to_string(operand.target),
                  patient.origin(operand.other));
  if (shapes.size() > 1) message += fmt::format("; it could be {} or {}", to_string(shapes[1]), to_string(shapes[0]));
  Fault& fault =
      exam.report("squeezed-constant", Severity::error, operand.node, message)
          .tensorrt_says("broadcast dimensions must be conformable")
          .remedy("give the constant its full rank in the model's code, or export with PyTorch 1.11 or later");
  if (shapes.size() > 1) return;
  fault.repaired_by("restore its shape to " + to_string(shapes[0]), [operand, name, shape = shapes[0]](Editor& editor) {
    const std::string restored = editor.constant(editor.patient().known_value(name).reshaped(shape), name);
    editor.edit(*operand.node).inputs[operand.input] = restored;
  });
}

}  // namespace

void find_squeezed_constants(Exam& exam) {
  if (exam.patient.trial().survey.faults.empty()) return;
  const std::vector<Operand> operands = low_rank_operands(exam.patient);
  const auto is_refused = [&](const Operand& operand) {
    return exam.patient.import_fault(*operand.node) != nullptr && !broadcasts(operand.value.shape(), operand.target);
  };
  // Anchors also broadcast, wrongly, over a grid that is as wide as they are many. The other grids give them away.
  const bool are_anchors_squeezed = std::any_of(operands.begin(), operands.end(), [&](const Operand& operand) {
    return is_refused(operand) && is_yolo_anchors(operand);
  });
  for (const Operand& operand : operands) {
    if (is_refused(operand) || (are_anchors_squeezed && is_yolo_anchors(operand))) report_squeezed(exam, operand);
  }
}

}  // namespace kiln::doctor
