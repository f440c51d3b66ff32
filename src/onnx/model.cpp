#include "onnx/model.h"

#include <unordered_set>

#include "onnx/types.h"

namespace kiln::onnx {
namespace {

void add_captured(const Graph& graph, std::vector<std::string>& names) {
  std::unordered_set<std::string_view> own;
  for (const ValueInfo& input : graph.inputs) own.insert(input.name);
  for (const NamedTensor& tensor : graph.initializers) own.insert(tensor.name);
  for (const Node& node : graph.nodes) own.insert(node.outputs.begin(), node.outputs.end());
  for (const Node& node : graph.nodes) {
    for (std::string& name : tensors_read(node)) {
      if (!own.contains(name)) names.push_back(std::move(name));
    }
  }
  for (const ValueInfo& output : graph.outputs) {
    if (!own.contains(output.name)) names.push_back(output.name);
  }
}

}  // namespace

const std::string& Ports::operator[](size_t index) const {
  static const std::string absent;
  return index < size() ? data()[index] : absent;
}

std::string& Ports::operator[](size_t index) {
  if (index >= size()) fail("a node has too few inputs or outputs for its operator");
  return data()[index];
}

const Attribute* Node::attribute(std::string_view attribute_name) const {
  for (const Attribute& candidate : attributes) {
    if (candidate.name == attribute_name) return &candidate;
  }
  return nullptr;
}

void Node::set(Attribute attribute) {
  for (Attribute& old : attributes) {
    if (old.name != attribute.name) continue;
    old = std::move(attribute);
    return;
  }
  attributes.push_back(std::move(attribute));
}

std::string Node::label() const {
  if (!name.empty()) return name;
  return outputs.empty() ? op_type : op_type + ":" + outputs[0];
}

int64_t Model::opset() const {
  for (const Opset& entry : opsets) {
    if (is_standard_domain(entry.domain)) return entry.version;
  }
  return 0;
}

Attribute int_attribute(std::string name, int64_t value) {
  return {.name = std::move(name), .kind = Attribute::Kind::integer, .integers = {value}};
}

Attribute ints_attribute(std::string name, std::vector<int64_t> values) {
  return {.name = std::move(name), .kind = Attribute::Kind::integers, .integers = std::move(values)};
}

Attribute float_attribute(std::string name, float value) {
  return {.name = std::move(name), .kind = Attribute::Kind::real, .reals = {value}};
}

Attribute string_attribute(std::string name, std::string value) {
  return {.name = std::move(name), .kind = Attribute::Kind::string, .strings = {std::move(value)}};
}

Attribute tensor_attribute(std::string name, Tensor value) {
  return {.name = std::move(name), .kind = Attribute::Kind::tensor, .tensors = {{.value = std::move(value)}}};
}

ValueInfo make_value_info(std::string name, DataType type, const Shape& shape) {
  std::vector<Dimension> dimensions;
  dimensions.reserve(shape.size());
  for (const int64_t size : shape) dimensions.push_back({.size = size});
  return {.name = std::move(name), .element_type = static_cast<int32_t>(type), .shape = std::move(dimensions)};
}

std::optional<Shape> declared_shape(const ValueInfo& info) {
  if (!info.shape) return std::nullopt;
  Shape shape;
  for (const Dimension& dimension : *info.shape) shape.push_back(std::max<int64_t>(dimension.size, -1));
  return shape;
}

DataType declared_type(const ValueInfo& info) {
  if (info.element_type != 0) return data_type_from_code(info.element_type);
  if (info.unknown_type.empty()) fail("no data type is declared");
  fail("sequence, map, optional and sparse values are not supported");
}

DataType data_type_from_code(int64_t code) {
  if (const std::optional<DataType> type = find_data_type(code)) return *type;
  throw Error(fmt::format("the data type {} is not supported", type_name(code)),
              "export the model in float32, float16, bfloat16, INT8 or FP8");
}

std::vector<ValueInfo> required_inputs(const Graph& graph) {
  std::unordered_set<std::string_view> initialized;
  for (const NamedTensor& tensor : graph.initializers) initialized.insert(tensor.name);
  std::vector<ValueInfo> inputs;
  for (const ValueInfo& input : graph.inputs) {
    if (!initialized.contains(input.name)) inputs.push_back(input);
  }
  return inputs;
}

std::vector<std::string> tensors_read(const Node& node) {
  std::vector<std::string> names;
  for (const std::string& input : node.inputs) {
    if (!input.empty()) names.push_back(input);
  }
  for (const Attribute& attribute : node.attributes) {
    for (const Graph& graph : attribute.graphs) add_captured(graph, names);
  }
  return names;
}

}  // namespace kiln::onnx
