#include "ops/import/schedule.h"

#include <map>
#include <unordered_map>

#include "base/text.h"
#include "onnx/functions.h"
#include "ops/import/table.h"
#include "ops/plugin_registry.h"

namespace kiln::importing {
namespace {

/// For each node, the nodes that it reads.
using Dependencies = std::vector<std::vector<int>>;
using Producers = std::unordered_map<std::string_view, int>;

std::vector<int> producers_of(const std::vector<std::string>& names, const Producers& producers) {
  std::vector<int> nodes;
  for (const std::string& name : names) {
    if (const auto found = producers.find(name); found != producers.end()) nodes.push_back(found->second);
  }
  return nodes;
}

std::vector<bool> reachable(std::vector<int> pending, const Dependencies& dependencies) {
  std::vector<bool> reached(dependencies.size());
  while (!pending.empty()) {
    const int node = pending.back();
    pending.pop_back();
    if (reached[node]) continue;
    reached[node] = true;
    pending.insert(pending.end(), dependencies[node].begin(), dependencies[node].end());
  }
  return reached;
}

std::vector<int> in_running_order(const onnx::Graph& graph, const std::vector<bool>& wanted, Dependencies waiting_for) {
  enum class State : char { unseen, visiting, done };
  std::vector<State> states(wanted.size());
  std::vector<int> order;
  std::vector<int> path;
  for (int root = 0; root < std::ssize(wanted); ++root) {
    if (wanted[root] && states[root] == State::unseen) path.push_back(root);
    while (!path.empty()) {
      const int node = path.back();
      states[node] = State::visiting;
      if (waiting_for[node].empty()) {
        states[node] = State::done;
        order.push_back(node);
        path.pop_back();
        continue;
      }
      const int source = waiting_for[node].back();
      waiting_for[node].pop_back();
      if (states[source] == State::visiting) fail("node \"{}\" depends on its own output", graph.nodes[source].label());
      if (states[source] == State::unseen) path.push_back(source);
    }
  }
  return order;
}

void add_unknown(const onnx::Model& model, const onnx::Node& node, std::vector<const onnx::Node*>& unknown) {
  if (const onnx::Function* function = onnx::called_function(model, node)) {
    for (const onnx::Node& inner : function->nodes) add_unknown(model, inner, unknown);
  } else if (find_operator(node) == nullptr) {
    unknown.push_back(&node);
  }
  for (const onnx::Attribute& attribute : node.attributes) {
    for (const onnx::Graph& graph : attribute.graphs) {
      for (const onnx::Node& inner : graph.nodes) add_unknown(model, inner, unknown);
    }
  }
}

std::string node_list(const std::vector<const onnx::Node*>& nodes) {
  constexpr size_t most_named = 3;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(nodes.size(), most_named); ++i) names.push_back('"' + nodes[i]->label() + '"');
  const std::string rest = nodes.size() > most_named ? fmt::format(" and {} more", nodes.size() - most_named) : "";
  return fmt::format("node{} {}{}", nodes.size() > 1 ? "s" : "", joined(names, ", "), rest);
}

}  // namespace

std::vector<std::string> names_of(const std::vector<onnx::ValueInfo>& infos) {
  std::vector<std::string> names;
  names.reserve(infos.size());
  for (const onnx::ValueInfo& info : infos) names.push_back(info.name);
  return names;
}

std::vector<int> schedule(const onnx::Graph& graph, const std::vector<std::string>* outputs) {
  Producers producers;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const std::string& name : graph.nodes[index].outputs) {
      if (!name.empty() && !producers.emplace(name, index).second) fail("two nodes write the tensor \"{}\"", name);
    }
  }
  Dependencies dependencies;
  for (const onnx::Node& node : graph.nodes) dependencies.push_back(producers_of(onnx::tensors_read(node), producers));
  const std::vector<bool> wanted = outputs != nullptr ? reachable(producers_of(*outputs, producers), dependencies)
                                                      : std::vector<bool>(graph.nodes.size(), true);
  return in_running_order(graph, wanted, std::move(dependencies));
}

std::vector<const onnx::Node*> unknown_nodes(const onnx::Model& model, const onnx::Node& node) {
  std::vector<const onnx::Node*> unknown;
  add_unknown(model, node, unknown);
  return unknown;
}

Error unknown_operators_error(const std::vector<const onnx::Node*>& nodes) {
  std::map<std::string, std::vector<const onnx::Node*>> by_operator;
  for (const onnx::Node* node : nodes) {
    const std::string domain = onnx::is_standard_domain(node->domain) ? "" : node->domain + ".";
    by_operator[domain + node->op_type].push_back(node);
  }
  std::vector<std::string> entries;
  for (const auto& [name, users] : by_operator) entries.push_back(fmt::format("{} ({})", name, node_list(users)));
  return Error(fmt::format("unsupported operator{}: {}", entries.size() > 1 ? "s" : "", joined(entries, "; ")),
               fmt::format("export with the operators in docs/operators.md, or end the graph earlier with --outputs; "
                           "for a custom operator, {}",
                           plugin_remedy));
}

}  // namespace kiln::importing
