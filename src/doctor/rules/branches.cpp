// If nodes. PyTorch writes one for each squeeze, and for some other calls, where it cannot see the shape.

#include "doctor/rules.h"
#include "edit/subgraphs.h"

namespace kiln::doctor {
namespace {

/// A branch that does not run cannot always be inferred: its Squeeze drops an axis that is longer than 1.
std::optional<Shape> branch_shape(const ModelIndex& model, const std::string& name) {
  if (std::optional<Shape> shape = model.shape(name)) return shape;
  const Node* node = model.producer(name);
  std::optional<Shape> shape = is(node, "Squeeze") ? model.shape(node->inputs[0]) : std::nullopt;
  if (!shape) return std::nullopt;
  const size_t count = node->inputs[1].empty() ? ints_of(*node, "axes").size() : model.folded(node->inputs[1]).count();
  return count > 0 && count <= shape->size() ? std::optional(Shape(shape->size() - count, -1)) : std::nullopt;
}

bool differ_in_a_fixed_size(const Shape& a, const Shape& b) {
  return !std::ranges::equal(a, b, [](int64_t left, int64_t right) { return left == right || left < 0 || right < 0; });
}

/// Null where the release takes the node.
Fault* check_branches(ReleaseChecker& checker, const Node& node, const onnx::Graph& then,
                      const onnx::Graph& otherwise) {
  const ModelIndex& model = checker.model;
  if (checker.is_before({7, 1}))
    return &checker.report("if-branches", Severity::error, &node, "TensorRT 7.0 lacks the operator If")
                .remedy("use TensorRT 8.2 or later");
  // With a stored condition, the parser reads only the branch that is taken.
  if (model.is_stored(node.inputs[0])) return nullptr;
  if (checker.is_before({8, 0})) {
    return &checker
                .report("if-branches", Severity::error, &node,
                        checker.tensorrt() + " takes an If only with a stored condition")
                .remedy("export with fixed shapes, or use TensorRT 8.2 or later");
  }
  for (size_t index = 0; index < std::min(then.outputs.size(), otherwise.outputs.size()); ++index) {
    const std::optional<Shape> a = branch_shape(model, then.outputs[index].name),
                               b = branch_shape(model, otherwise.outputs[index].name);
    if (!a || !b) continue;
    const bool differ_in_rank = a->size() != b->size();
    if (!differ_in_rank && !(checker.is_before({10, 0}) && differ_in_a_fixed_size(*a, *b))) continue;
    const std::string message =
        differ_in_rank
            ? fmt::format("one branch of this If gives {} axes and the other {}, and TensorRT needs one rank",
                          a->size(), b->size())
            : fmt::format("one branch of this If gives {} and the other {}, and {} may need one shape", to_string(*a),
                          to_string(*b), checker.tensorrt());
    return &checker.report("if-branches", differ_in_rank ? Severity::error : Severity::warning, &node, message)
                .tensorrt_logs("IIfConditionalOutputLayer inputs must have the same shape")
                .remedy(
                    "in the model's code, replace squeeze with indexing or reshape, and tile with repeat; or export "
                    "with fixed shapes");
  }
  return nullptr;
}

}  // namespace

void find_reused_names(ReleaseChecker& checker) {
  const ModelIndex& model = checker.model;
  if (std::ranges::all_of(model.graph().nodes, [](const Node& node) { return subgraphs_of(node).empty(); })) return;
  if (onnx::Graph copy = model.graph(); !make_subgraph_names_unique(copy)) return;
  const auto shares_outputs = std::ranges::find_if(model.nodes(), [&](const Node* node) {
    const onnx::Graph *then = branch_of(*node, true), *otherwise = branch_of(*node, false);
    return then != nullptr && otherwise != nullptr && !model.is_stored(node->inputs[0]) &&
           std::ranges::any_of(output_names(*then), [&](const auto& name) {
             return std::ranges::count(output_names(*otherwise), name) > 0;
           });
  });
  const bool is_refused = checker.is_within({8, 0}, {8, 4, 1}) && shares_outputs != model.nodes().end();
  checker
      .report("reused-name", is_refused ? Severity::error : Severity::note, is_refused ? *shares_outputs : nullptr,
              "two subgraphs use one name for their tensors")
      .tensorrt_logs(is_refused ? "TensorRT requires conditional subgraphs to have different output tensor names!" : "")
      .repaired_by("rename them", [](Editor& editor) {
        editor.then([](onnx::Model& edited) { make_subgraph_names_unique(edited.graph); });
      });
}

void find_branches(ReleaseChecker& checker) {
  if (!checker.release) return;
  std::set<const Node*> inside_constant_if;
  for (const Node* node : checker.model.nodes()) {
    const onnx::Graph *then = branch_of(*node, true), *otherwise = branch_of(*node, false);
    if (!is(node, "If") || then == nullptr || otherwise == nullptr || inside_constant_if.contains(node)) continue;
    Fault* fault = check_branches(checker, *node, *then, *otherwise);
    const Tensor condition = checker.model.folded(node->inputs[0]);
    if (condition.count() != 1) continue;
    // Faults in the branch that never runs go with it.
    if (fault == nullptr)
      fault = &checker.report("constant-if", Severity::note, node, "this If takes the same branch at every input");
    const onnx::Graph* taken = to_vector<double>(condition)[0] != 0 ? then : otherwise;
    fault->repaired_by("put the branch that it always takes in its place", [node, taken](Editor& editor) {
      if (taken->outputs.size() != node->outputs.size()) fail("the branch has {} outputs", taken->outputs.size());
      editor.replace(*node, inline_subgraph(editor, *taken, {}, false));
    });
    for (const Node* inner : nodes_inside(*node)) inside_constant_if.insert(inner);
  }
}

}  // namespace kiln::doctor
