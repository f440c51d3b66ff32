#include "compat/graph_edits.h"

#include <algorithm>
#include <utility>

#include "edit/nodes.h"

namespace kiln::trt {

const onnx::ValueInfo* find_value(const std::vector<onnx::ValueInfo>& values, const std::string& name) {
  const auto found = std::ranges::find(values, name, &onnx::ValueInfo::name);
  return found != values.end() ? &*found : nullptr;
}

void declare_input_shape(onnx::Graph& graph, const std::string& name, const Shape& shape) {
  for (onnx::ValueInfo& input : graph.inputs) {
    if (input.name != name || shape == onnx::declared_shape(input)) continue;
    input = onnx::make_value_info(name, onnx::declared_type(input), shape);
  }
}

void rename_tensors(onnx::Graph& graph, const Renames& renames) {
  const auto rename = [&](std::string& name) {
    if (const auto found = renames.find(name); found != renames.end()) name = found->second;
  };
  edit::edit_each_graph(graph, [&](onnx::Graph& part) {
    for (auto* values : {&part.inputs, &part.outputs, &part.value_infos}) {
      for (onnx::ValueInfo& value : *values) rename(value.name);
    }
    for (onnx::NamedTensor& initializer : part.initializers) rename(initializer.name);
    for (onnx::Node& node : part.nodes) {
      // A node without a name goes by that of its output, which precisions have been set for.
      if (renames.contains(std::as_const(node.outputs)[0])) node.name = node.label();
      for (std::string& name : node.inputs) rename(name);
      for (std::string& name : node.outputs) rename(name);
    }
  });
}

FreeNames::FreeNames(const onnx::Graph& graph) {
  edit::for_each_graph(graph, [&](const onnx::Graph& part) { taken_.merge(edit::own_names(part)); });
}

std::string FreeNames::take(std::string name) {
  while (!taken_.insert(name).second) name += '_';
  return name;
}

}  // namespace kiln::trt
