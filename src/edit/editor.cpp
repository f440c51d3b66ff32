#include "edit/editor.h"

namespace kiln::edit {
namespace {

/// From this version of the format, initializers need not be listed as inputs.
constexpr int64_t ir_with_plain_initializers = 4;

void rename_inputs(onnx::Graph& graph, const std::map<std::string, std::string>& new_names) {
  edit_each_graph(graph, [&](onnx::Graph& one) {
    for (Node& node : one.nodes) {
      for (std::string& input : node.inputs) {
        // A malformed model can have a cycle.
        for (size_t step = 0; step < new_names.size() && new_names.contains(input); ++step) input = new_names.at(input);
      }
    }
  });
}

}  // namespace

std::string Editor::unique_name(const std::string& wanted) {
  std::string name = wanted;
  for (int number = 1; model_.has_name(name) || !new_names_.insert(name).second; ++number) {
    name = fmt::format("{}_{}", wanted, number);
  }
  return name;
}

std::string Editor::fresh_name(const std::string& stem) {
  return unique_name(place_ == nullptr ? stem
                                       : (place_->name.empty() ? place_->outputs[0] : place_->name) + "/" + stem);
}

std::string Editor::add_named(const std::string& wanted, Node node) {
  node.name = unique_name(wanted);
  node.outputs = {node.name};
  return changes_[place_].ahead.emplace_back(std::move(node)).name;
}

std::string Editor::add(const std::string& op_type, Names inputs, Attributes attributes) {
  return add({.op_type = op_type, .inputs = std::move(inputs), .attributes = std::move(attributes)}, 1)[0];
}

Names Editor::add(Node node, size_t output_count) {
  node.name = fresh_name(node.op_type);
  node.outputs.clear();
  while (node.outputs.size() < output_count) node.outputs.push_back(fresh_name(node.op_type + "_output"));
  return changes_[place_].ahead.emplace_back(std::move(node)).outputs;
}

std::string Editor::constant(Tensor value, const std::string& successor_of) {
  std::string name = fresh_name("constant");
  constants_.push_back({.name = name, .value = std::move(value)});
  if (!successor_of.empty()) successors_[name] = successor_of;
  return name;
}

Node* Editor::rename_output(const Node* place, const std::string& output, const std::string& name) {
  for (Node& added : changes_[place].ahead) {
    const auto found = std::find(added.outputs.begin(), added.outputs.end(), output);
    if (found == added.outputs.end()) continue;
    *found = aliases_[output] = name;
    return &added;
  }
  return nullptr;
}

std::string Editor::rename(const std::string& output, const std::string& wanted) {
  std::string name = fresh_name(wanted);
  KILN_ASSERT(rename_output(place_, output, name) != nullptr);
  return name;
}

Node& Editor::edit(const Node& node) {
  std::optional<Node>& edited = changes_[&node].edited;
  if (!edited) edited = node;
  return *edited;
}

bool Editor::has_changed(const Node& node) const {
  const auto found = changes_.find(&node);
  return found != changes_.end() && (found->second.edited || found->second.is_removed);
}

void Editor::replace(const Node& node, const Names& results) {
  for (size_t index = results.size(); index < node.outputs.size(); ++index) {
    const std::string& output = node.outputs[index];
    if (model_.is_output(output) || !model_.readers(output).empty()) fail("its output \"{}\" is in use", output);
  }
  Change& change = changes_[&node];
  change.is_removed = true;
  for (size_t index = 0; index < std::min(results.size(), node.outputs.size()); ++index) {
    const std::string &output = node.outputs[index], &result = results[index];
    if (output.empty()) continue;
    if (Node* maker = rename_output(&node, result, output)) {
      if (index == 0 && !model_.has_name(maker->name)) maker->name = node.name;
    } else if (model_.is_output(output)) {
      change.ahead.push_back(
          {.op_type = "Identity", .inputs = {result}, .outputs = {output}, .name = index == 0 ? node.name : ""});
    } else {
      aliases_[output] = result;
    }
  }
}

void Editor::rewrite(const onnx::Graph& original, onnx::Graph& graph) const {
  std::vector<Node> nodes;
  for (const Node& node : original.nodes) {
    Node copy = node;
    if (const auto found = changes_.find(&node); found != changes_.end()) {
      const Change& change = found->second;
      nodes.insert(nodes.end(), change.ahead.begin(), change.ahead.end());
      if (change.is_removed) continue;
      if (change.edited) copy = *change.edited;
    }
    for (onnx::Attribute& attribute : copy.attributes) {
      for (size_t index = 0; index < attribute.graphs.size(); ++index) {
        rewrite(node.attribute(attribute.name)->graphs.at(index), attribute.graphs[index]);
      }
    }
    nodes.push_back(std::move(copy));
  }
  graph.nodes = std::move(nodes);
}

void Editor::drop_unread(onnx::Graph& graph, bool keeps_dead_ends) const {
  const auto is_dead_end = [&](const std::string& name) {
    return keeps_dead_ends && model_.has_tensor(name) && model_.readers(name).empty();
  };
  std::map<std::string, const Node*> producers;
  Names pending = output_names(graph);
  for (Node& node : graph.nodes) {
    for (onnx::Attribute& attribute : node.attributes) {
      for (onnx::Graph& subgraph : attribute.graphs) drop_unread(subgraph, keeps_dead_ends);
    }
    for (const std::string& output : node.outputs) {
      if (!output.empty()) producers[output] = &node;
    }
    if (std::all_of(node.outputs.begin(), node.outputs.end(), is_dead_end)) {
      pending.insert(pending.end(), node.outputs.begin(), node.outputs.end());
    }
  }
  std::set<std::string> read;
  while (!pending.empty()) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (name.empty() || !read.insert(name).second || !producers.contains(name)) continue;
    for (std::string& input : onnx::tensors_read(*producers[name])) pending.push_back(std::move(input));
  }
  std::erase_if(graph.nodes, [&](const Node& node) {
    return std::none_of(node.outputs.begin(), node.outputs.end(),
                        [&](const auto& name) { return read.contains(name); });
  });
  std::erase_if(graph.initializers, [&](const onnx::NamedTensor& initializer) {
    if (read.contains(initializer.name) || is_dead_end(initializer.name)) return false;
    std::erase_if(graph.inputs, [&](const onnx::ValueInfo& input) { return input.name == initializer.name; });
    return true;
  });
}

onnx::Model Editor::result() const {
  onnx::Model model = model_.proto();
  onnx::Graph& graph = model.graph;
  rewrite(model_.graph(), graph);
  if (const auto last = changes_.find(nullptr); last != changes_.end()) {
    graph.nodes.insert(graph.nodes.end(), last->second.ahead.begin(), last->second.ahead.end());
  }
  graph.initializers.insert(graph.initializers.end(), constants_.begin(), constants_.end());
  if (!constants_.empty()) model.ir_version = std::max(model.ir_version, ir_with_plain_initializers);
  for (onnx::Opset& opset : model.opsets) {
    if (onnx::is_standard_domain(opset.domain)) opset.version = opset_;
  }
  rename_inputs(graph, aliases_);
  for (const auto& change : model_changes_) change(model);
  // What the file already left unread stays, unless its outputs are chosen anew.
  drop_unread(graph, output_names(graph) == output_names(model_.graph()));

  std::set<std::string> defined;
  for_each_graph(graph, [&](const onnx::Graph& one) { defined.merge(own_names(one)); });
  edit_each_graph(graph, [&](onnx::Graph& one) {
    std::erase_if(one.value_infos,
                  [&](const auto& info) { return !defined.contains(info.name) || forgotten_.contains(info.name); });
  });
  std::map<std::string, std::string> inherited;
  for (onnx::NamedTensor& initializer : graph.initializers) {
    const auto found = successors_.find(initializer.name);
    if (found == successors_.end() || !defined.insert(found->second).second) continue;
    inherited.insert(*found);
    initializer.name = found->second;
  }
  rename_inputs(graph, inherited);
  return model;
}

}  // namespace kiln::edit
