#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"

/// An ONNX file as plain data. Every `unknown` member holds the fields that Kiln does not read, as they were encoded,
/// so that writing a model loses nothing. Copies of a model share its weights.
namespace kiln::onnx {

struct KeyValue {
  std::string key, value;
};

struct NamedTensor {
  std::string name;
  Tensor value;              ///< null for a type that Kiln lacks, whose sizes and elements stay in `unknown`
  int32_t foreign_type = 0;  ///< that type's code
  std::string unknown;
};

struct Dimension {
  int64_t size = -1;  ///< negative where it is dynamic
  std::string symbol;
  std::string unknown;
};

struct ValueInfo {
  std::string name;
  int32_t element_type = 0;  ///< a TensorProto.DataType; 0 where none is declared, or the value is no tensor
  std::optional<std::vector<Dimension>> shape;
  std::string unknown_type;  ///< the rest of its TypeProto, such as a sequence type
  std::string unknown;
};

struct Graph;

/// The value is in the list that suits `kind`; the singular kinds have one element there.
struct Attribute {
  /// The values are those of AttributeProto.AttributeType.
  enum class Kind { none, real, integer, string, tensor, graph, reals, integers, strings, tensors, graphs };

  std::string name;
  Kind kind = Kind::none;
  std::vector<float> reals;
  std::vector<int64_t> integers;
  std::vector<std::string> strings;
  std::vector<NamedTensor> tensors;
  std::vector<Graph> graphs;
  std::string reference;  ///< inside a function: the caller's attribute that gives the value
  std::string unknown;
};

/// A node's inputs or outputs. An empty name is an absent one, and so is any past the end of the list.
struct Ports : std::vector<std::string> {
  using vector::vector;
  Ports(std::vector<std::string> names) : vector(std::move(names)) {}

  const std::string& operator[](size_t index) const;
  /// Throws Error past the end.
  std::string& operator[](size_t index);
};

struct Node {
  std::string op_type;
  Ports inputs, outputs;
  std::vector<Attribute> attributes;
  std::string name, domain, overload;
  std::string unknown;

  /// Null if there is none.
  const Attribute* attribute(std::string_view attribute_name) const;
  /// Adds it, or replaces the one of its name.
  void set(Attribute attribute);
  /// Its name, or "OpType:first output" where it has none.
  std::string label() const;
};

struct Graph {
  std::string name;
  std::vector<Node> nodes;
  std::vector<NamedTensor> initializers;
  std::vector<ValueInfo> inputs, outputs, value_infos;
  std::string unknown;
};

struct Opset {
  std::string domain;
  int64_t version = 0;
};

struct Function {
  std::string name, domain, overload;
  std::vector<std::string> inputs, outputs;
  std::vector<Attribute> default_attributes;
  std::vector<Node> nodes;
  std::vector<Opset> opsets;
  std::string unknown;
};

struct Model {
  int64_t ir_version = 0;
  std::string producer_name, producer_version;
  std::vector<Opset> opsets;
  Graph graph;
  std::vector<KeyValue> metadata;
  std::vector<Function> functions;
  std::string unknown;

  /// The version of the standard operators; 0 where none is declared.
  int64_t opset() const;
};

inline bool is_standard_domain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

Attribute int_attribute(std::string name, int64_t value);
Attribute ints_attribute(std::string name, std::vector<int64_t> values);
Attribute float_attribute(std::string name, float value);
Attribute string_attribute(std::string name, std::string value);
Attribute tensor_attribute(std::string name, Tensor value);

/// A negative size is dynamic.
ValueInfo make_value_info(std::string name, DataType type, const Shape& shape);
/// -1 where a size is dynamic; nothing where not even the rank is declared.
std::optional<Shape> declared_shape(const ValueInfo& info);
/// Throws Error, naming the type, for a value that Kiln cannot hold.
DataType declared_type(const ValueInfo& info);
/// Throws Error, naming the type, for a TensorProto.DataType that Kiln lacks.
DataType data_type_from_code(int64_t code);

/// The inputs that a caller must give: old files list their initializers as inputs too.
std::vector<ValueInfo> required_inputs(const Graph& graph);
/// Every tensor that `node` reads: its inputs, and what its subgraphs take from outside.
std::vector<std::string> tensors_read(const Node& node);

}  // namespace kiln::onnx
