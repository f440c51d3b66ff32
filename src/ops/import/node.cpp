#include "ops/import/node.h"

#include "base/text.h"
#include "ops/elementwise.h"
#include "ops/support.h"

namespace kiln::importing {
namespace {

template <class T>
T only_element(const Tensor& tensor, std::string_view role) {
  if (tensor.count() != 1) fail("expected one number for {}, got {}", role, to_string(type_of(tensor)));
  return to_vector<T>(tensor)[0];
}

}  // namespace

Binding Binding::widened(Term term) {
  return is_narrow_float(term.type()) ? Binding{term.cast(DataType::float32), term.type()} : Binding{term};
}

Term Binding::declared() const {
  if (declared_type() == term.type()) return term;
  const Node* producer = term.graph().producer(term.id());
  const auto* step = producer != nullptr ? producer->op.as<Elementwise>() : nullptr;
  if (step != nullptr && step->function.op == ScalarOp::cast) {
    return Term(term.graph(), producer->inputs[0]).with_extents(term.extents()).cast(float_type);
  }
  return term.cast(float_type);
}

int checked_axis(int64_t axis, int count) {
  if (axis < -count || axis >= count) fail("the axis {} is out of range for {} axes", axis, count);
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

std::vector<int> checked_axes(const Shape& axes, int count) {
  std::vector<int> result;
  for (const int64_t given : axes) {
    const int axis = checked_axis(given, count);
    if (std::find(result.begin(), result.end(), axis) != result.end()) fail("the axis {} is listed twice", axis);
    result.push_back(axis);
  }
  return result;
}

const Tensor& value_of(const onnx::NamedTensor& tensor) {
  if (!tensor.value) onnx::data_type_from_code(tensor.foreign_type);
  return tensor.value;
}

OnnxNode::OnnxNode(const onnx::Node& node, std::vector<Binding> inputs, Graph& graph, int64_t opset, SubgraphCall call)
    : node_(node),
      inputs_(std::move(inputs)),
      graph_(graph),
      opset_(opset),
      call_(std::move(call)),
      read_(node.attributes.size()) {}

Term OnnxNode::input(int index) const {
  const Term term = optional_input(index);
  if (!term) fail("input {} is missing", index);
  return term;
}

Terms OnnxNode::inputs() const {
  Terms terms{input(0)};
  for (int i = 1; i < input_count(); ++i) terms.push_back(input(i));
  return terms;
}

const Binding& OnnxNode::input_binding(int index) const {
  input(index);
  return inputs_[index];
}

const Tensor& OnnxNode::value(int index) const {
  const Tensor& tensor = input(index).constant();
  if (!tensor || input(index).extents() != nullptr) fail("input {} must be a constant", index);
  return tensor;
}

int64_t OnnxNode::integer_input(int index, std::optional<int64_t> fallback) const {
  if (fallback && !optional_input(index)) return *fallback;
  return only_element<int64_t>(value(index), fmt::format("input {}", index));
}

double OnnxNode::real_input(int index, std::optional<double> fallback) const {
  if (fallback && !optional_input(index)) return *fallback;
  return only_element<double>(value(index), fmt::format("input {}", index));
}

const onnx::Attribute* OnnxNode::find(std::string_view name) {
  const onnx::Attribute* attribute = node_.attribute(name);
  if (attribute != nullptr) read_[attribute - node_.attributes.data()] = true;
  return attribute;
}

const onnx::Attribute& OnnxNode::required(std::string_view name) {
  const onnx::Attribute* attribute = find(name);
  if (attribute == nullptr) fail("the attribute \"{}\" is missing", name);
  return *attribute;
}

Tensor OnnxNode::numbers(std::string_view name) {
  const onnx::Attribute& attribute = required(name);
  if (!attribute.strings.empty() || !attribute.graphs.empty()) fail("the attribute \"{}\" is not a number", name);
  if (!attribute.tensors.empty()) return value_of(attribute.tensors[0]);
  if (!attribute.reals.empty()) return make_tensor({std::ssize(attribute.reals)}, attribute.reals);
  return make_tensor({std::ssize(attribute.integers)}, attribute.integers);
}

int64_t OnnxNode::integer(std::string_view name, std::optional<int64_t> fallback) {
  return fallback && !has(name) ? *fallback : only_element<int64_t>(numbers(name), name);
}

float OnnxNode::real(std::string_view name, std::optional<float> fallback) {
  return fallback && !has(name) ? *fallback : only_element<float>(numbers(name), name);
}

std::string OnnxNode::text(std::string_view name, std::optional<std::string_view> fallback) {
  if (fallback && !has(name)) return std::string(*fallback);
  const std::vector<std::string>& strings = required(name).strings;
  if (strings.size() != 1) fail("the attribute \"{}\" is not a string", name);
  return strings[0];
}

int OnnxNode::choice(std::string_view name, std::initializer_list<std::string_view> options) {
  const std::string given = text(name, "");
  if (given.empty()) return 0;
  const auto* found = std::find(options.begin(), options.end(), given);
  if (found == options.end()) {
    throw Error(fmt::format("{} \"{}\" is not supported", name, given),
                "export with one of: " + joined(std::vector<std::string>(options.begin(), options.end()), ", "));
  }
  return static_cast<int>(found - options.begin());
}

std::optional<Shape> OnnxNode::integers(std::string_view name) {
  if (!has(name)) return std::nullopt;
  return to_vector<int64_t>(numbers(name));
}

std::vector<float> OnnxNode::reals(std::string_view name) {
  return has(name) ? to_vector<float>(numbers(name)) : std::vector<float>();
}

std::vector<std::string> OnnxNode::texts(std::string_view name) {
  return has(name) ? required(name).strings : std::vector<std::string>();
}

Tensor OnnxNode::tensor(std::string_view name) { return numbers(name); }

const onnx::Graph& OnnxNode::subgraph(std::string_view name) {
  const std::vector<onnx::Graph>& graphs = required(name).graphs;
  if (graphs.size() != 1) fail("the attribute \"{}\" is not a graph", name);
  return graphs[0];
}

std::optional<Shape> OnnxNode::optional_list(std::string_view name, int index) {
  if (!optional_input(index)) return integers(name);
  return to_vector<int64_t>(value(index));
}

Shape OnnxNode::list(std::string_view name, int index) {
  std::optional<Shape> values = optional_list(name, index);
  if (!values) fail("the {} must be given", name);
  return std::move(*values);
}

void OnnxNode::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) find(name);
}

const onnx::Attribute* OnnxNode::unread_attribute() const {
  const auto unread = std::find(read_.begin(), read_.end(), false);
  return unread == read_.end() ? nullptr : &node_.attributes[unread - read_.begin()];
}

// BF16 and FP8 values stay float32 with fewer digits, so that the rounding fuses with its neighbours.
Terms OnnxNode::converted_result(Term x, DataType type, bool saturates) {
  gives(type);
  if (type != DataType::bfloat16 && !is_float8(type)) return {x.cast(type)};
  x = x.cast(DataType::float32);
  if (type == DataType::bfloat16) {
    return {x.map(ScalarOp::round_digits, BFloat16::fraction_bits, std::numeric_limits<float>::min())};
  }
  const Float8Format& format = float8_format(type);
  if (saturates) x = x.map(ScalarOp::clip, -format.largest, format.largest);
  x = x.map(ScalarOp::round_digits, static_cast<float>(format.fraction_bits), format.least_normal);
  if (saturates) return {x};
  using Limits = std::numeric_limits<double>;
  const Term beyond = format.has_infinity ? x * Limits::infinity() : x.like(Limits::quiet_NaN());
  return {either(less_than(x.like(format.largest), x.map(ScalarOp::abs)), beyond, x)};
}

Binding OnnxNode::binding_for(Term result) const {
  if (result.type() != DataType::float32) return Binding::widened(result);
  if (result_type_) return {result, *result_type_};
  for (const Binding& input : inputs_) {
    if (input.term && is_float(input.term.type())) return {result, input.float_type};
  }
  return {result};
}

}  // namespace kiln::importing
