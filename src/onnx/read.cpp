#include "base/files.h"
#include "onnx/file.h"
#include "onnx/screen.h"
#include "onnx/tensor_reader.h"
#include "onnx/wire.h"

namespace kiln::onnx {
namespace {

using Kind = Attribute::Kind;

Graph read_graph(std::string_view message, TensorReader& tensors);

// clang-format off
Opset read_opset(std::string_view message) {
  Opset opset;
  for (Fields fields(message); fields.next();) {
    switch (fields.number()) {
      case OpsetField::domain: opset.domain = fields.bytes(); break;
      case OpsetField::version: opset.version = fields.integer(); break;
      default: fields.skip();
    }
  }
  return opset;
}

Dimension read_dimension(std::string_view message) {
  Dimension dimension;
  for (Fields fields(message); fields.next();) {
    switch (fields.number()) {
      case DimensionField::size: dimension.size = fields.integer(); break;
      case DimensionField::symbol: dimension.symbol = fields.bytes(); break;
      default: fields.keep(dimension.unknown);
    }
  }
  return dimension;
}

std::vector<Dimension> read_shape(std::string_view message) {
  std::vector<Dimension> shape;
  for (Fields fields(message); fields.next();) {
    if (fields.number() == ShapeField::dimension) {
      shape.push_back(read_dimension(fields.bytes()));
    } else {
      fields.skip();
    }
  }
  return shape;
}

void read_tensor_type(std::string_view message, ValueInfo& info) {
  for (Fields fields(message); fields.next();) {
    switch (fields.number()) {
      case TensorTypeField::element_type: info.element_type = static_cast<int32_t>(fields.integer()); break;
      case TensorTypeField::shape: info.shape = read_shape(fields.bytes()); break;
      default: fields.skip();
    }
  }
}

void read_type(std::string_view message, ValueInfo& info) {
  for (Fields fields(message); fields.next();) {
    if (fields.number() == TypeField::tensor) {
      read_tensor_type(fields.bytes(), info);
    } else {
      fields.keep(info.unknown_type);
    }
  }
}

ValueInfo read_value_info(std::string_view message) {
  ValueInfo info;
  for (Fields fields(message); fields.next();) {
    switch (fields.number()) {
      case ValueInfoField::name: info.name = fields.bytes(); break;
      case ValueInfoField::type: read_type(fields.bytes(), info); break;
      default: fields.keep(info.unknown);
    }
  }
  return info;
}

/// Some writers leave out a value that is zero or empty.
void give_single_value(Attribute& attribute) {
  switch (attribute.kind) {
    case Kind::real: attribute.reals.resize(1); break;
    case Kind::integer: attribute.integers.resize(1); break;
    case Kind::string: attribute.strings.resize(1); break;
    case Kind::tensor: attribute.tensors.resize(1); break;
    case Kind::graph: attribute.graphs.resize(1); break;
    default: break;
  }
}

Attribute read_attribute(std::string_view message, TensorReader& tensors) {
  Attribute attribute;
  for (Fields fields(message); fields.next();) {
    const uint32_t field = fields.number();
    // Old files state no kind. The value fields come in the kinds' order.
    if (attribute.kind == Kind::none && field >= AttributeField::real && field <= AttributeField::graphs) {
      attribute.kind = static_cast<Kind>(field - 1);
    }
    switch (field) {
      case AttributeField::name: attribute.name = fields.bytes(); break;
      case AttributeField::reference: attribute.reference = fields.bytes(); break;
      case AttributeField::real:
      case AttributeField::reals: fields.append_to(attribute.reals); break;
      case AttributeField::integer:
      case AttributeField::integers: fields.append_to(attribute.integers); break;
      case AttributeField::string:
      case AttributeField::strings: attribute.strings.emplace_back(fields.bytes()); break;
      case AttributeField::tensor:
      case AttributeField::tensors: attribute.tensors.push_back(tensors.read(fields.bytes())); break;
      case AttributeField::graph:
      case AttributeField::graphs: attribute.graphs.push_back(read_graph(fields.bytes(), tensors)); break;
      case AttributeField::kind:
        if (const int64_t code = Fields(fields).integer(); code > 0 && code <= static_cast<int>(Kind::graphs)) {
          attribute.kind = static_cast<Kind>(fields.integer());
          break;
        }
        [[fallthrough]];
      default: fields.keep(attribute.unknown);
    }
  }
  give_single_value(attribute);
  return attribute;
}

Node read_node(std::string_view message, TensorReader& tensors) {
  Node node;
  for (Fields fields(message); fields.next();) {
    switch (fields.number()) {
      case NodeField::input: node.inputs.emplace_back(fields.bytes()); break;
      case NodeField::output: node.outputs.emplace_back(fields.bytes()); break;
      case NodeField::name: node.name = fields.bytes(); break;
      case NodeField::op_type: node.op_type = fields.bytes(); break;
      case NodeField::attribute: node.attributes.push_back(read_attribute(fields.bytes(), tensors)); break;
      case NodeField::domain: node.domain = fields.bytes(); break;
      case NodeField::overload: node.overload = fields.bytes(); break;
      default: fields.keep(node.unknown);
    }
  }
  return node;
}

Graph read_graph(std::string_view message, TensorReader& tensors) {
  Graph graph;
  for (Fields fields(message); fields.next();) {
    switch (fields.number()) {
      case GraphField::node: graph.nodes.push_back(read_node(fields.bytes(), tensors)); break;
      case GraphField::name: graph.name = fields.bytes(); break;
      case GraphField::initializer: graph.initializers.push_back(tensors.read(fields.bytes())); break;
      case GraphField::input: graph.inputs.push_back(read_value_info(fields.bytes())); break;
      case GraphField::output: graph.outputs.push_back(read_value_info(fields.bytes())); break;
      case GraphField::value_info: graph.value_infos.push_back(read_value_info(fields.bytes())); break;
      default: fields.keep(graph.unknown);
    }
  }
  return graph;
}

Function read_function(std::string_view message, TensorReader& tensors) {
  Function function;
  for (Fields fields(message); fields.next();) {
    switch (fields.number()) {
      case FunctionField::name: function.name = fields.bytes(); break;
      case FunctionField::domain: function.domain = fields.bytes(); break;
      case FunctionField::overload: function.overload = fields.bytes(); break;
      case FunctionField::input: function.inputs.emplace_back(fields.bytes()); break;
      case FunctionField::output: function.outputs.emplace_back(fields.bytes()); break;
      case FunctionField::node: function.nodes.push_back(read_node(fields.bytes(), tensors)); break;
      case FunctionField::opset: function.opsets.push_back(read_opset(fields.bytes())); break;
      case FunctionField::default_attribute:
        function.default_attributes.push_back(read_attribute(fields.bytes(), tensors));
        break;
      default: fields.keep(function.unknown);
    }
  }
  return function;
}

Model read_model(std::string_view message, TensorReader& tensors) {
  Model model;
  for (Fields fields(message); fields.next();) {
    switch (fields.number()) {
      case ModelField::ir_version: model.ir_version = fields.integer(); break;
      case ModelField::producer_name: model.producer_name = fields.bytes(); break;
      case ModelField::producer_version: model.producer_version = fields.bytes(); break;
      case ModelField::graph: model.graph = read_graph(fields.bytes(), tensors); break;
      case ModelField::opset: model.opsets.push_back(read_opset(fields.bytes())); break;
      case ModelField::metadata: model.metadata.push_back(read_entry(fields.bytes())); break;
      case ModelField::function: model.functions.push_back(read_function(fields.bytes(), tensors)); break;
      default: fields.keep(model.unknown);
    }
  }
  return model;
}
// clang-format on

}  // namespace

Model read(const Blob& file, const std::optional<std::filesystem::path>& folder) {
  screen(file.bytes);
  TensorReader tensors(file, folder);
  try {
    return read_model(file.bytes, tensors);
  } catch (const protozero::exception&) {
    fail_as_damaged();
  }
}

Model load(const std::filesystem::path& path) {
  const Blob file = read_file(path);
  return with_context(path.string(), [&] { return read(file, path.parent_path()); });
}

std::vector<std::filesystem::path> files_of(const std::filesystem::path& path) {
  std::vector<std::filesystem::path> files{path};
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return files;  // a pipe would lose the bytes
  const Blob file = read_file(path);
  TensorReader tensors(file, path.parent_path());
  try {
    screen(file.bytes);
    read_model(file.bytes, tensors);
  } catch (const Error&) {  // whoever reads it for its own sake says what is wrong
  } catch (const protozero::exception&) {
  }
  for (const auto& [name, content] : tensors.external_files()) files.push_back(name);
  return files;
}

}  // namespace kiln::onnx
