#include "onnxruntime/model_writer.h"

#include <algorithm>
#include <cstring>
#include <protozero/pbf_writer.hpp>
#include <set>

#include "common/handles.h"

namespace kiln::ort {
namespace {

using Message = protozero::pbf_writer;

// The numbers of onnx.proto's fields.
// clang-format off
struct ModelField { enum { ir_version = 1, graph = 7, opset = 8 }; };
struct OpsetField { enum { domain = 1, version = 2 }; };
struct GraphField { enum { node = 1, name = 2, initializer = 5, input = 11, output = 12, value_info = 13 }; };
struct NodeField { enum { input = 1, output = 2, name = 3, op_type = 4, attribute = 5, domain = 7 }; };
struct AttributeField { enum { name = 1, real, integer, string, tensor, graph, reals, integers, strings, type = 20 }; };
struct TensorField { enum { dims = 1, type = 2, name = 8, raw_data = 9 }; };
struct ValueField { enum { name = 1, type = 2 }; };
struct TypeField { enum { tensor = 1, element_type = 1, shape = 2 }; };
struct ShapeField { enum { dim = 1, size = 1, symbol = 2 }; };
// clang-format on

constexpr int32_t string_type = 8;
constexpr size_t most_model_bytes = size_t{1} << 31;

const TensorInfo* tensor_type(const ValueInfo* value) {
  const TypeInfo* type = nullptr;
  const OwnedStatus untyped(value_type(value, &type));
  return untyped || type == nullptr ? nullptr : as_tensor(type);
}

/// Strings have no raw form. As inputs of their type, they keep their readers from Kiln.
bool is_stored(const ValueInfo* value) {
  const TensorInfo* type = tensor_type(value);
  return is_constant(value) && type != nullptr && element_type(type) != string_type;
}

void write_value(Message& graph, int field, const ValueInfo* value, bool with_shape) {
  Message info(graph, field);
  info.add_string(ValueField::name, value_name(value));
  const TensorInfo* tensor = tensor_type(value);
  if (tensor == nullptr) return;
  Message type(info, ValueField::type);
  Message described(type, TypeField::tensor);
  described.add_int32(TypeField::element_type, element_type(tensor));
  const auto sizes = with_shape ? declared_shape(value) : std::nullopt;
  if (!sizes) return;
  std::vector<const char*> symbols(sizes->size());
  check(dimension_symbols(tensor, symbols.data(), symbols.size()));
  std::string encoded;  // a nested writer would drop a scalar's empty message
  Message shape(encoded);
  for (size_t axis = 0; axis < sizes->size(); ++axis) {
    Message dim(shape, ShapeField::dim);
    (*sizes)[axis] >= 0 ? dim.add_int64(ShapeField::size, (*sizes)[axis])
                        : dim.add_string(ShapeField::symbol, symbols[axis]);
  }
  described.add_message(TypeField::shape, encoded);
}

std::string bytes_of(const Attribute* attribute, AttributeType type) {
  size_t size = 0;
  const OwnedStatus too_small(read_attribute(attribute, type, nullptr, 0, &size));
  std::string bytes(size, '\0');
  if (size > 0) check(read_attribute(attribute, type, bytes.data(), size, &size));
  return bytes;
}

template <class Number>
std::vector<Number> numbers_of(const Attribute* attribute, AttributeType type) {
  const std::string bytes = bytes_of(attribute, type);
  std::vector<Number> numbers(bytes.size() / sizeof(Number));
  if (!numbers.empty()) std::memcpy(numbers.data(), bytes.data(), bytes.size());
  return numbers;
}

class ModelWriter {
 public:
  /// `fused` is null for the whole graph.
  std::string write(const Graph* graph, const Node* fused) {
    Message model(bytes_);
    model.add_int64(ModelField::ir_version, ir_version(graph));
    std::vector<const char*> domains(opset_count(graph));
    std::vector<int64_t> versions(domains.size());
    check(opsets(graph, domains.data(), versions.data(), domains.size()));
    for (size_t i = 0; i < domains.size(); ++i) {
      Message opset(model, ModelField::opset);
      opset.add_string(OpsetField::domain, domains[i]);
      opset.add_int64(OpsetField::version, versions[i]);
    }
    write_top_graph(Message(model, ModelField::graph), graph, fused);
    return std::move(bytes_);
  }

 private:
  void write_top_graph(Message message, const Graph* graph, const Node* fused) {
    message.add_string(GraphField::name, "graph");
    std::set<std::string> present;
    for (const ValueInfo* input : fused != nullptr ? node_inputs(fused) : graph_inputs(graph)) {
      if (fused == nullptr && is_stored(input)) continue;
      write_value(message, GraphField::input, input, fused == nullptr);
      present.insert(value_name(input));
    }
    for (const ValueInfo* output : fused != nullptr ? node_outputs(fused) : graph_outputs(graph)) {
      write_value(message, GraphField::output, output, fused == nullptr);
    }
    for (const Node* node : graph_nodes(graph)) {
      for (const auto& values : {node_inputs(node), node_captures(node)}) {
        for (const ValueInfo* value : values) {
          if (value == nullptr || !is_stored(value) || !present.insert(value_name(value)).second) continue;
          write_tensor(Message(message, GraphField::initializer), value_name(value), initializer_value(value));
        }
      }
      write_node(Message(message, GraphField::node), node, fused == nullptr && has_provider(node));
      if (fused != nullptr) continue;
      for (const ValueInfo* value : node_outputs(node)) {
        if (value != nullptr) write_value(message, GraphField::value_info, value, true);
      }
    }
  }

  void write_subgraph(Message message, const Graph* graph) {
    message.add_string(GraphField::name, "subgraph");
    for (const ValueInfo* value : graph_inputs(graph)) {
      if (!is_constant(value)) write_value(message, GraphField::input, value, true);
    }
    for (const ValueInfo* value : graph_outputs(graph)) write_value(message, GraphField::output, value, true);
    for (const ValueInfo* value : graph_initializers(graph)) {
      if (is_stored(value))
        write_tensor(Message(message, GraphField::initializer), value_name(value), initializer_value(value));
    }
    for (const Node* node : graph_nodes(graph)) write_node(Message(message, GraphField::node), node, false);
  }

  void write_node(Message message, const Node* node, bool is_taken) {
    for (const ValueInfo* value : node_inputs(node))
      message.add_string(NodeField::input, value != nullptr ? value_name(value) : "");
    for (const ValueInfo* value : node_outputs(node))
      message.add_string(NodeField::output, value != nullptr ? value_name(value) : "");
    message.add_string(NodeField::name, node_name(node));
    message.add_string(NodeField::op_type, is_taken ? node_provider(node) : node_operator(node));
    message.add_string(NodeField::domain, node_domain(node));
    for (const Attribute* attribute : node_attributes(node))
      write_attribute(Message(message, NodeField::attribute), attribute, node);
  }

  /// Each kind's code in AttributeProto.AttributeType is one less than the number of its field.
  void write_attribute(Message message, const Attribute* attribute, const Node* node) {
    const std::string name = attribute_name(attribute);
    message.add_string(AttributeField::name, name);
    const auto field = [&](int number) {
      message.add_int32(AttributeField::type, number - 1);
      return number;
    };
    switch (const AttributeType type = attribute_type(attribute)) {
      case AttributeType::integer:
      case AttributeType::integers: {
        const int number = field(type == AttributeType::integer ? AttributeField::integer : AttributeField::integers);
        for (const int64_t value : numbers_of<int64_t>(attribute, type)) message.add_int64(number, value);
        return;
      }
      case AttributeType::real:
      case AttributeType::reals: {
        const int number = field(type == AttributeType::real ? AttributeField::real : AttributeField::reals);
        for (const float value : numbers_of<float>(attribute, type)) message.add_float(number, value);
        return;
      }
      case AttributeType::string:
        return message.add_string(field(AttributeField::string), bytes_of(attribute, type).c_str());
      case AttributeType::strings: {
        const int number = field(AttributeField::strings);
        const std::string all = bytes_of(attribute, type);  // each ends in a zero
        for (size_t at = 0; at < all.size(); at += std::strlen(&all[at]) + 1) message.add_string(number, &all[at]);
        return;
      }
      case AttributeType::tensor:
        return write_tensor(Message(message, field(AttributeField::tensor)), "",
                            OwnedValue(attribute_tensor(attribute)).get());
      case AttributeType::graph:
        return write_subgraph(Message(message, field(AttributeField::graph)), subgraph_named(node, name));
    }
  }

  static const Graph* subgraph_named(const Node* node, const std::string& name) {
    std::vector<const Graph*> graphs(subgraph_count(node));
    std::vector<const char*> names(graphs.size());
    check(subgraphs(node, graphs.data(), graphs.size(), names.data()));
    return graphs.at(std::find(names.begin(), names.end(), name) - names.begin());
  }

  void write_tensor(Message message, const char* name, const Value* value) {
    const OwnedTensorInfo info(tensor_info(value));
    for (const int64_t size : dimensions(info.get())) message.add_int64(TensorField::dims, size);
    message.add_int32(TensorField::type, element_type(info.get()));
    message.add_string(TensorField::name, name);
    if (element_type(info.get()) == string_type) return;
    const size_t size = tensor_bytes(value);
    if (bytes_.size() + size >= most_model_bytes) adapter::fail("the model's weights are over 2 GiB");
    message.add_bytes(TensorField::raw_data, static_cast<const char*>(tensor_data(value)), size);
  }

  std::string bytes_;
};

}  // namespace

std::string whole_model(const Graph* graph) { return ModelWriter().write(graph, nullptr); }

std::string fused_model(const Graph* graph, const Node* fused) { return ModelWriter().write(graph, fused); }

std::optional<std::vector<int64_t>> declared_shape(const ValueInfo* value) {
  const TensorInfo* tensor = tensor_type(value);
  if (tensor == nullptr || (offers_has_shape && !has_shape(tensor))) return std::nullopt;
  return dimensions(tensor);
}

}  // namespace kiln::ort
