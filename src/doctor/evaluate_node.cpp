#include "doctor/evaluate_node.h"

#include "ops/import.h"

namespace kiln::doctor {

Tensor evaluate_node(Node node, int64_t opset, const std::vector<Tensor>& inputs) {
  onnx::Model model{.opsets = {{"", opset}}};
  node.inputs.clear();
  for (const Tensor& input : inputs) {
    node.inputs.push_back(input ? fmt::format("input {}", node.inputs.size()) : "");
    if (input) model.graph.initializers.push_back({.name = node.inputs.back(), .value = input});
  }
  node.outputs = {"output"};
  model.graph.outputs.push_back({.name = node.outputs[0]});
  model.graph.nodes.push_back(std::move(node));
  return evaluate(model, {}).at(0);
}

}  // namespace kiln::doctor
