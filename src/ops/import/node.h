#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "onnx/model.h"
#include "ops/import/term.h"

namespace kiln::importing {

/// A tensor as it is computed. The file may type a float32 term as a narrower float.
struct Binding {
  Term term;
  DataType float_type = DataType::float32;  ///< what a float32 term stands for

  DataType declared_type() const { return term.type() == DataType::float32 ? float_type : term.type(); }

  /// From a term of the file's own type.
  static Binding widened(Term term);
  /// The term in the file's own type.
  Term declared() const;
};

/// Thrown where a subgraph cannot be imported until the values that its node reads are known.
struct ValuesNeeded {};

/// Imports a subgraph for the given inputs. Both they and its outputs have the file's own types.
using SubgraphCall = std::function<Terms(const onnx::Graph&, const Terms&)>;

/// A position among `count` axes, where a negative one counts from the end. Throws Error for one out of range.
int checked_axis(int64_t axis, int count);
/// Also refuses an axis that is listed twice.
std::vector<int> checked_axes(const Shape& axes, int count);

/// What an operator's importer sees of its node. Every accessor throws Error for a node that is malformed.
class OnnxNode {
 public:
  OnnxNode(const onnx::Node& node, std::vector<Binding> inputs, Graph& graph, int64_t opset, SubgraphCall call);

  /// The same attributes, for an operator that takes just `x`.
  OnnxNode with_input(Term x, int64_t opset) const { return {node_, {{x}}, graph_, opset, call_}; }

  Graph& graph() const { return graph_; }
  const onnx::Node& source() const { return node_; }
  int64_t opset() const { return opset_; }
  const std::string& op_type() const { return node_.op_type; }
  int output_count() const { return static_cast<int>(node_.outputs.size()); }
  bool has_output(int index) const { return index < output_count() && !node_.outputs[index].empty(); }

  int input_count() const { return static_cast<int>(inputs_.size()); }
  Term input(int index = 0) const;
  /// False as a condition where it is absent.
  Term optional_input(int index) const { return index < input_count() ? inputs_[index].term : Term(); }
  Terms inputs() const;
  const Binding& input_binding(int index) const;
  /// The input in the file's own type.
  Term declared_input(int index) const { return input_binding(index).declared(); }
  DataType declared_type(int index) const { return input_binding(index).declared_type(); }
  void replace_input(int index, Term term) { inputs_.at(index).term = term; }
  /// The value of an input that the operator's table entry lists as needed.
  const Tensor& value(int index) const;
  /// value(), which must have one element, or `fallback` where the input is absent.
  int64_t integer_input(int index, std::optional<int64_t> fallback = std::nullopt) const;
  double real_input(int index, std::optional<double> fallback = std::nullopt) const;

  // Attributes. One that has no fallback is required. A number may be stored as a list or a tensor of one element.
  bool has(std::string_view name) { return find(name) != nullptr; }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt);
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  float real(std::string_view name, std::optional<float> fallback = std::nullopt);
  std::string text(std::string_view name, std::optional<std::string_view> fallback = std::nullopt);
  /// The place of the attribute's text among `options`; 0 where it is absent.
  int choice(std::string_view name, std::initializer_list<std::string_view> options);
  std::optional<Shape> integers(std::string_view name);
  std::vector<float> reals(std::string_view name);
  std::vector<std::string> texts(std::string_view name);
  Tensor tensor(std::string_view name);
  const onnx::Graph& subgraph(std::string_view name);
  /// The attribute "axis" for `x`, never negative.
  int axis(Term x, std::optional<int64_t> fallback) { return checked_axis(integer("axis", fallback), x.rank()); }
  /// A list that older opsets give as an attribute, and newer ones as a needed input.
  std::optional<Shape> optional_list(std::string_view name, int index);
  Shape list(std::string_view name, int index);
  /// Marks attributes that make no difference to Kiln's result.
  void ignore(std::initializer_list<std::string_view> names);
  /// The first attribute that the importer has not asked for, or null.
  const onnx::Attribute* unread_attribute() const;

  /// Throws ValuesNeeded where a shape inside depends on data.
  Terms call(const onnx::Graph& subgraph, const Terms& inputs) const { return call_(subgraph, inputs); }

  /// Says that the results have the file's own types. Otherwise a float32 result stands for what the first
  /// floating-point input does.
  void gives_declared_types() { gives(DataType::float32); }
  /// Says what a float32 result stands for.
  void gives(DataType type) { result_type_ = is_narrow_float(type) ? type : DataType::float32; }
  /// `x` as the one result, rounded to `type` as a Cast does.
  Terms converted_result(Term x, DataType type, bool saturates = true);
  Binding binding_for(Term result) const;

 private:
  const onnx::Attribute* find(std::string_view name);
  const onnx::Attribute& required(std::string_view name);
  Tensor numbers(std::string_view name);

  const onnx::Node& node_;
  std::vector<Binding> inputs_;
  Graph& graph_;
  int64_t opset_;
  SubgraphCall call_;
  std::vector<bool> read_;
  std::optional<DataType> result_type_;
};

/// The elements of a tensor in a file. Throws Error, naming the type, for one that Kiln lacks.
const Tensor& value_of(const onnx::NamedTensor& tensor);

}  // namespace kiln::importing
