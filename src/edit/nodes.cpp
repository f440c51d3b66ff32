#include "edit/nodes.h"

namespace kiln::edit {
namespace {

std::optional<double> number_of(const Node& node, std::string_view name) {
  const onnx::Attribute* attribute = node.attribute(name);
  if (attribute == nullptr) return std::nullopt;
  if (!attribute->integers.empty()) return static_cast<double>(attribute->integers[0]);
  if (!attribute->reals.empty()) return attribute->reals[0];
  if (attribute->tensors.empty() || attribute->tensors[0].value.count() == 0) return std::nullopt;
  return to_vector<double>(attribute->tensors[0].value)[0];
}

template <class Graph, class Visit>
void visit_graphs(Graph& graph, const Visit& visit) {
  visit(graph);
  for (auto& node : graph.nodes) {
    for (auto& attribute : node.attributes) {
      for (auto& subgraph : attribute.graphs) visit_graphs(subgraph, visit);
    }
  }
}

}  // namespace

bool is_listed(std::string_view word, std::string_view words) {
  if (word.empty() || word.find(' ') != std::string_view::npos) return false;
  for (size_t start = words.find(word); start != std::string_view::npos; start = words.find(word, start + 1)) {
    const size_t end = start + word.size();
    if ((start == 0 || words[start - 1] == ' ') && (end == words.size() || words[end] == ' ')) return true;
  }
  return false;
}

bool is(const Node* node, std::string_view op_types) {
  return node != nullptr && is_listed(node->op_type, op_types) && onnx::is_standard_domain(node->domain);
}

bool moves_values(const Node* node) {
  return is(node,
            "Identity Reshape Transpose Squeeze Unsqueeze Flatten Slice Split Gather GatherElements GatherND Expand "
            "Tile MaxPool DepthToSpace SpaceToDepth") ||
         (is(node, "Resize Upsample") && string_of(*node, "mode", "nearest") == "nearest");
}

int64_t int_of(const Node& node, std::string_view attribute, int64_t fallback) {
  constexpr double bound = 0x1p62;
  const std::optional<double> number = number_of(node, attribute);
  return number && *number > -bound && *number < bound ? static_cast<int64_t>(*number) : fallback;
}

float float_of(const Node& node, std::string_view attribute, float fallback) {
  return static_cast<float>(number_of(node, attribute).value_or(fallback));
}

std::string string_of(const Node& node, std::string_view attribute, std::string_view fallback) {
  const onnx::Attribute* found = node.attribute(attribute);
  return found != nullptr && !found->strings.empty() ? found->strings[0] : std::string(fallback);
}

std::vector<int64_t> ints_of(const Node& node, std::string_view attribute) {
  const onnx::Attribute* found = node.attribute(attribute);
  return found != nullptr ? found->integers : std::vector<int64_t>();
}

void erase_attribute(Node& node, std::string_view attribute) {
  std::erase_if(node.attributes, [&](const onnx::Attribute& one) { return one.name == attribute; });
}

Tensor value_of_constant(const Node& node) {
  if (!is(&node, "Constant") || node.attributes.empty()) return {};
  const onnx::Attribute& value = node.attributes[0];
  if (!value.tensors.empty()) return value.tensors[0].value;
  if (value.name == "value_ints") return make_tensor({std::ssize(value.integers)}, value.integers);
  if (value.name == "value_floats") return make_tensor({std::ssize(value.reals)}, value.reals);
  if (value.integers.size() == 1) return make_tensor({}, value.integers);
  if (value.reals.size() == 1) return make_tensor({}, value.reals);
  return {};
}

int64_t checked_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) fail("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + count : axis;
}

void for_each_graph(const onnx::Graph& graph, const std::function<void(const onnx::Graph&)>& visit) {
  visit_graphs(graph, visit);
}

void edit_each_graph(onnx::Graph& graph, const std::function<void(onnx::Graph&)>& visit) { visit_graphs(graph, visit); }

std::vector<const onnx::Graph*> subgraphs_of(const Node& node) {
  std::vector<const onnx::Graph*> graphs;
  for (const onnx::Attribute& attribute : node.attributes) {
    for (const onnx::Graph& graph : attribute.graphs) graphs.push_back(&graph);
  }
  return graphs;
}

const onnx::Graph* branch_of(const Node& node, bool condition) {
  const onnx::Attribute* branch = node.attribute(condition ? "then_branch" : "else_branch");
  return branch != nullptr && !branch->graphs.empty() ? branch->graphs.data() : nullptr;
}

std::set<std::string> own_names(const onnx::Graph& graph) {
  std::set<std::string> names;
  for (const onnx::ValueInfo& input : graph.inputs) names.insert(input.name);
  for (const onnx::NamedTensor& initializer : graph.initializers) names.insert(initializer.name);
  for (const Node& node : graph.nodes) names.insert(node.outputs.begin(), node.outputs.end());
  names.erase("");
  return names;
}

Names output_names(const onnx::Graph& graph) {
  Names names;
  for (const onnx::ValueInfo& output : graph.outputs) names.push_back(output.name);
  return names;
}

std::string metadata_of(const onnx::Model& model, std::string_view key) {
  for (const onnx::KeyValue& entry : model.metadata) {
    if (entry.key == key) return entry.value;
  }
  return "";
}

}  // namespace kiln::edit
