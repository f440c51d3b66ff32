#include <protozero/pbf_writer.hpp>

#include "base/limits.h"
#include "onnx/file.h"
#include "onnx/wire.h"

namespace kiln::onnx {
namespace {

using Kind = Attribute::Kind;

/// The message that is being written, at the end of the file so far.
class Message {
 public:
  explicit Message(std::string& file) : file_(file), writer_(file) {}

  void add(uint32_t field, int64_t value) { writer_.add_int64(field, value); }
  void add(uint32_t field, float value) { writer_.add_float(field, value); }
  void add(uint32_t field, const std::string& text) { writer_.add_string(field, text); }
  void add(uint32_t field, const Tensor& tensor) { writer_.add_bytes(field, tensor.data<char>(), tensor.bytes()); }
  void add(uint32_t field, const Ports& names) { add<std::string>(field, names); }
  void add_unless_empty(uint32_t field, const std::string& text) {
    if (!text.empty()) add(field, text);
  }
  void add_encoded(const std::string& fields) { file_ += fields; }

  template <class Part>
  void add(uint32_t field, const Part& part) {
    nest(field, [&](Message& inner) { put(inner, part); });
  }
  template <class Part>
  void add(uint32_t field, const std::vector<Part>& parts) {
    for (const Part& part : parts) add(field, part);
  }
  template <class Fill>
  void nest(uint32_t field, Fill&& fill) {
    const size_t before = file_.size();
    {
      Message inner(*this, field);
      fill(inner);
    }
    // protozero drops an empty message, but a scalar's shape and a dynamic size are just that.
    if (file_.size() == before) add(field, std::string());
  }

 private:
  Message(Message& outer, uint32_t field) : file_(outer.file_), writer_(outer.writer_, field) {}

  std::string& file_;
  protozero::pbf_writer writer_;
};

void put(Message& out, const Graph& graph);

void put(Message& out, const KeyValue& entry) {
  out.add(EntryField::key, entry.key);
  out.add(EntryField::value, entry.value);
}

void put(Message& out, const Opset& opset) {
  out.add(OpsetField::domain, opset.domain);
  out.add(OpsetField::version, opset.version);
}

void put(Message& out, const NamedTensor& tensor) {
  if (tensor.value) out.add(TensorField::sizes, tensor.value.shape());
  out.add(TensorField::type, tensor.value ? static_cast<int64_t>(tensor.value.type()) : tensor.foreign_type);
  out.add_unless_empty(TensorField::name, tensor.name);
  if (tensor.value) out.add(TensorField::raw, tensor.value);
  out.add_encoded(tensor.unknown);
}

void put(Message& out, const Dimension& dimension) {
  if (dimension.size >= 0) {
    out.add(DimensionField::size, dimension.size);
  } else {
    out.add_unless_empty(DimensionField::symbol, dimension.symbol);
  }
  out.add_encoded(dimension.unknown);
}

void put_tensor_type(Message& out, const ValueInfo& info) {
  out.add(TensorTypeField::element_type, int64_t{info.element_type});
  if (!info.shape) return;
  out.nest(TensorTypeField::shape, [&](Message& shape) { shape.add(ShapeField::dimension, *info.shape); });
}

void put(Message& out, const ValueInfo& info) {
  out.add(ValueInfoField::name, info.name);
  const bool is_tensor = info.element_type != 0 || info.shape;
  if (is_tensor || !info.unknown_type.empty()) {
    out.nest(ValueInfoField::type, [&](Message& type) {
      if (is_tensor) type.nest(TypeField::tensor, [&](Message& tensor) { put_tensor_type(tensor, info); });
      type.add_encoded(info.unknown_type);
    });
  }
  out.add_encoded(info.unknown);
}

void put(Message& out, const Attribute& attribute) {
  out.add(AttributeField::name, attribute.name);
  if (attribute.reference.empty()) {
    const Kind kind = attribute.kind;
    out.add(kind == Kind::real ? AttributeField::real : AttributeField::reals, attribute.reals);
    out.add(kind == Kind::integer ? AttributeField::integer : AttributeField::integers, attribute.integers);
    out.add(kind == Kind::string ? AttributeField::string : AttributeField::strings, attribute.strings);
    out.add(kind == Kind::tensor ? AttributeField::tensor : AttributeField::tensors, attribute.tensors);
    out.add(kind == Kind::graph ? AttributeField::graph : AttributeField::graphs, attribute.graphs);
  }
  if (attribute.kind != Kind::none) out.add(AttributeField::kind, static_cast<int64_t>(attribute.kind));
  out.add_unless_empty(AttributeField::reference, attribute.reference);
  out.add_encoded(attribute.unknown);
}

void put(Message& out, const Node& node) {
  out.add(NodeField::input, node.inputs);
  out.add(NodeField::output, node.outputs);
  out.add_unless_empty(NodeField::name, node.name);
  out.add(NodeField::op_type, node.op_type);
  out.add(NodeField::attribute, node.attributes);
  out.add_unless_empty(NodeField::domain, node.domain);
  out.add_unless_empty(NodeField::overload, node.overload);
  out.add_encoded(node.unknown);
}

void put(Message& out, const Graph& graph) {
  out.add(GraphField::node, graph.nodes);
  out.add(GraphField::name, graph.name);
  out.add(GraphField::initializer, graph.initializers);
  out.add(GraphField::input, graph.inputs);
  out.add(GraphField::output, graph.outputs);
  out.add(GraphField::value_info, graph.value_infos);
  out.add_encoded(graph.unknown);
}

void put(Message& out, const Function& function) {
  out.add(FunctionField::name, function.name);
  out.add(FunctionField::input, function.inputs);
  out.add(FunctionField::output, function.outputs);
  out.add(FunctionField::node, function.nodes);
  out.add(FunctionField::opset, function.opsets);
  out.add(FunctionField::domain, function.domain);
  out.add(FunctionField::default_attribute, function.default_attributes);
  out.add_unless_empty(FunctionField::overload, function.overload);
  out.add_encoded(function.unknown);
}

}  // namespace

std::string write(const Model& model) {
  constexpr size_t typical_entry_bytes = 512;
  size_t room = typical_entry_bytes * model.graph.nodes.size();
  for (const NamedTensor& tensor : model.graph.initializers) room += tensor.value.bytes() + typical_entry_bytes;
  std::string file;
  file.reserve(room);
  Message out(file);
  out.add(ModelField::ir_version, model.ir_version);
  out.add_unless_empty(ModelField::producer_name, model.producer_name);
  out.add_unless_empty(ModelField::producer_version, model.producer_version);
  out.add(ModelField::graph, model.graph);
  out.add(ModelField::opset, model.opsets);
  out.add(ModelField::metadata, model.metadata);
  out.add(ModelField::function, model.functions);
  out.add_encoded(model.unknown);
  limits::require(std::ssize(file), limits::model_bytes, "bytes in its file");
  return file;
}

}  // namespace kiln::onnx
