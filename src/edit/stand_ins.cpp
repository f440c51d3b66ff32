#include "edit/stand_ins.h"

#include "edit/nodes.h"
#include "onnx/types.h"

namespace kiln::edit {
namespace {

/// Gives a value that inference cannot use, and that makes it pass over the readers without a fault.
constexpr std::string_view unknown_source = "<unknown>";

/// The types under 8 bits hold quantized values.
DataType stand_in_for(int64_t code) {
  const std::string name = onnx::type_name(code);
  const bool is_quantized = name.starts_with("float4") || name.find("int") != std::string::npos;
  return is_quantized ? DataType::int8 : DataType::float32;
}

class TypeReplacer {
 public:
  bool has_replaced() const { return has_replaced_; }

  void replace(onnx::Graph& graph) {
    for (auto* infos : {&graph.inputs, &graph.outputs, &graph.value_infos}) {
      for (onnx::ValueInfo& info : *infos) replace_code(info.element_type);
    }
    for (onnx::NamedTensor& tensor : graph.initializers) replace(tensor);
    for (Node& node : graph.nodes) {
      for (onnx::Attribute& attribute : node.attributes) {
        for (onnx::NamedTensor& tensor : attribute.tensors) replace(tensor);
        if (!is_listed(attribute.name, "to dtype output_dtype") || !onnx::is_standard_domain(node.domain)) continue;
        for (int64_t& code : attribute.integers) replace_code(code);
      }
    }
  }

 private:
  template <class Code>
  void replace_code(Code& code) {
    if (!onnx::is_lacking_type(code)) return;
    code = static_cast<Code>(stand_in_for(code));
    has_replaced_ = true;
  }

  void replace(onnx::NamedTensor& tensor) {
    if (tensor.value) return;
    // Far larger than any weight matrix; a damaged file can state any size.
    constexpr int64_t most_elements = int64_t{1} << 28;
    const Shape shape = onnx::shape_of(tensor);
    if (element_count(shape) > most_elements) return;
    tensor = {.name = tensor.name, .value = Tensor(stand_in_for(tensor.foreign_type), shape)};
    has_replaced_ = true;
  }

  bool has_replaced_ = false;
};

/// Copies the content of each subgraph in `nodes` into `graph`, ahead of its node.
void append_with_subgraphs(const std::vector<Node>& nodes, onnx::Graph& graph) {
  for (const Node& node : nodes) {
    for (const onnx::Graph* subgraph : subgraphs_of(node)) {
      graph.initializers.insert(graph.initializers.end(), subgraph->initializers.begin(), subgraph->initializers.end());
      for (const onnx::ValueInfo& input : subgraph->inputs)
        graph.nodes.push_back({.op_type = std::string(unknown_source), .outputs = {input.name}});
      append_with_subgraphs(subgraph->nodes, graph);
    }
    graph.nodes.push_back(node);
  }
}

/// Replaces each node that only the data keeps from being inferred. Returns whether there was one.
bool assume_data(onnx::Graph& graph, const ShapeInference& known, Assumption& assumption) {
  bool has_assumed = false;
  for (Node& node : std::exchange(graph.nodes, {})) {
    const KnownTensor* input = known.find(std::as_const(node).inputs[0]);
    const bool is_next = input != nullptr && !node.outputs.empty() && known.find(node.outputs[0]) == nullptr;
    const onnx::Graph* branch = is(&node, "If") ? branch_of(node, assumption.takes_then) : nullptr;
    if (is_next && is(&node, "NonZero NonMaxSuppression")) {
      const int64_t count = assumption.selected++;
      const Shape shape = is(&node, "NonZero") ? Shape{input->type.rank(), count} : Shape{count, 3};
      graph.inputs.push_back(onnx::make_value_info(node.outputs[0], DataType::int64, shape));
    } else if (is_next && branch != nullptr) {
      if (input->constant.count() == 1) branch = branch_of(node, to_vector<double>(input->constant)[0] != 0);
      for (size_t index = 0; branch != nullptr && index < std::min(node.outputs.size(), branch->outputs.size());
           ++index)
        graph.nodes.push_back({"Identity", {branch->outputs[index].name}, {node.outputs[index]}});
    } else {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    has_assumed = true;
  }
  return has_assumed;
}

}  // namespace

std::optional<onnx::Model> with_supported_types(const onnx::Model& model) {
  onnx::Model result = model;
  TypeReplacer replacer;
  edit_each_graph(result.graph, [&](onnx::Graph& graph) { replacer.replace(graph); });
  const size_t non_tensors = std::erase_if(result.graph.inputs, [&](const onnx::ValueInfo& input) {
    if (input.element_type != 0 || input.unknown_type.empty()) return false;
    result.graph.nodes.push_back({.op_type = std::string(unknown_source), .outputs = {input.name}});
    return true;
  });
  return replacer.has_replaced() || non_tensors > 0 ? std::optional(std::move(result)) : std::nullopt;
}

std::optional<ShapeInference> infer_past_data(const onnx::Model& model, const ShapeInference& inference,
                                              Assumption assumption) {
  const auto depends_on_data = [](const Node& node) {
    return is(&node, "NonZero NonMaxSuppression") || !subgraphs_of(node).empty();
  };
  if (std::ranges::none_of(model.graph.nodes, depends_on_data)) return std::nullopt;
  onnx::Model flat = model;
  append_with_subgraphs(std::exchange(flat.graph.nodes, {}), flat.graph);
  ShapeInference result = inference;
  try {
    assume_data(flat.graph, result, assumption);
    do {
      result = infer_shapes(flat, {.shapes = inference.shapes});
    } while (assume_data(flat.graph, result, assumption));
  } catch (const Error&) {
    // Subgraphs that reuse names can form a cycle side by side. What is known so far still holds.
  }
  // A fault that an assumption causes is none, and neither is one in a branch that does not run.
  result.faults = inference.faults;
  return result;
}

}  // namespace kiln::edit
