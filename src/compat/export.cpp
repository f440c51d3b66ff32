#include "compat/export.h"

#include <utility>

#include "compat/graph_edits.h"
#include "compat/state.h"

namespace kiln::trt {
namespace {

onnx::Node onnx_node_of(const AddedNode& added) {
  onnx::Node node{.op_type = added.op, .inputs = added.inputs, .outputs = added.outputs, .name = added.name};
  for (const auto& [name, value] : added.attributes) {
    if (const auto* integer = std::get_if<int64_t>(&value)) node.set(onnx::int_attribute(name, *integer));
    if (const auto* real = std::get_if<float>(&value)) node.set(onnx::float_attribute(name, *real));
    if (const auto* list = std::get_if<Shape>(&value)) node.set(onnx::ints_attribute(name, *list));
    if (const auto* tensor = std::get_if<Tensor>(&value)) node.set(onnx::tensor_attribute(name, *tensor));
  }
  return node;
}

/// Only inputs and outputs take the caller's names. Another tensor that has such a name gives way.
Renames renames_for(const Network& network, const onnx::Graph& graph) {
  Renames renames, owners;
  for (const auto* ports : {&network.inputs, &network.outputs}) {
    for (const Port& port : *ports) {
      if (port.name.empty()) fail("the input or output \"{}\" was given an empty name", port.tensor);
      if (owners.try_emplace(port.name, port.tensor).first->second != port.tensor) {
        fail("inputs and outputs must differ in name, and two are called \"{}\"", port.name);
      }
      renames[port.tensor] = port.name;
    }
  }
  FreeNames names(graph);
  std::vector<std::string> clashes;
  for (const auto& [name, tensor] : owners) {
    if (names.take(name) != name && !renames.contains(name)) clashes.push_back(name);
  }
  for (const std::string& name : clashes) renames[name] = names.take(name);
  std::erase_if(renames, [](const auto& entry) { return entry.first == entry.second; });
  return renames;
}

}  // namespace

Exported export_network(const Network& network) {
  if (!network.model || network.outputs.empty()) {
    throw Error("Network must have at least one output", "look at the parser's errors: did it read the model?");
  }
  Exported exported{network.model->state().proto};
  onnx::Graph& graph = exported.model.graph;
  for (const AddedNode& added : network.added) graph.nodes.push_back(onnx_node_of(added));
  for (const Port& input : network.inputs) {
    if (input.shape) declare_input_shape(graph, input.tensor, *input.shape);
  }
  const std::vector<onnx::ValueInfo> declared = std::exchange(graph.outputs, {});
  for (const Port& output : network.outputs) {
    const onnx::ValueInfo* found = find_value(declared, output.tensor);
    graph.outputs.push_back(found != nullptr ? *found : onnx::ValueInfo{.name = output.tensor});
  }
  const Renames renames = renames_for(network, graph);
  rename_tensors(graph, renames);
  for (const auto& [name, range] : network.ranges)
    exported.ranges[renames.contains(name) ? renames.at(name) : name] = range;
  return exported;
}

}  // namespace kiln::trt
