#include "edit/subgraphs.h"

namespace kiln::edit {
namespace {

using Renames = std::map<std::string, std::string>;

/// In the subgraphs of `graph` too.
void rename_tensors(onnx::Graph& graph, const Renames& renames) {
  const auto rename = [&](std::string& name) {
    if (const auto found = renames.find(name); found != renames.end()) name = found->second;
  };
  edit_each_graph(graph, [&](onnx::Graph& one) {
    for (auto* infos : {&one.inputs, &one.outputs, &one.value_infos}) {
      for (onnx::ValueInfo& info : *infos) rename(info.name);
    }
    for (onnx::NamedTensor& initializer : one.initializers) rename(initializer.name);
    for (Node& node : one.nodes) {
      std::ranges::for_each(node.inputs, rename);
      std::ranges::for_each(node.outputs, rename);
    }
  });
}

}  // namespace

bool make_subgraph_names_unique(onnx::Graph& graph) {
  std::set<std::string> all, seen;
  for_each_graph(graph, [&](const onnx::Graph& one) { all.merge(own_names(one)); });
  bool has_renamed = false;
  edit_each_graph(graph, [&](onnx::Graph& one) {
    Renames renames;
    for (const std::string& name : own_names(one)) {
      if (seen.insert(name).second) continue;
      std::string fresh = name;
      for (size_t number = all.size(); !all.insert(fresh).second; ++number) fresh = fmt::format("{}_{}", name, number);
      seen.insert(renames[name] = fresh);
    }
    if (!renames.empty()) rename_tensors(one, renames);
    has_renamed |= !renames.empty();
  });
  return has_renamed;
}

Names inline_subgraph(Editor& editor, onnx::Graph subgraph, const Names& inputs, bool is_copy) {
  if (inputs.size() != subgraph.inputs.size()) fail("its subgraph takes {} inputs", subgraph.inputs.size());
  Renames renames;
  if (is_copy) {
    edit_each_graph(subgraph, [&](onnx::Graph& one) {
      for (const std::string& name : own_names(one)) renames[name] = editor.unique_name(name);
      for (Node& node : one.nodes) node.name = editor.unique_name(node.label());
    });
  }
  for (size_t index = 0; index < inputs.size(); ++index) renames[subgraph.inputs[index].name] = inputs[index];
  rename_tensors(subgraph, renames);
  for (onnx::NamedTensor& initializer : subgraph.initializers) editor.insert(std::move(initializer));
  for (Node& node : subgraph.nodes) editor.insert(std::move(node));
  return output_names(subgraph);
}

std::vector<const Node*> nodes_inside(const Node& node) {
  std::vector<const Node*> nodes;
  for (const onnx::Graph* subgraph : subgraphs_of(node)) {
    for_each_graph(*subgraph, [&](const onnx::Graph& graph) {
      for (const Node& inner : graph.nodes) nodes.push_back(&inner);
    });
  }
  return nodes;
}

}  // namespace kiln::edit
