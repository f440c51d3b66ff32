#include "edit/model_index.h"

#include "edit/values.h"

namespace kiln::edit {
namespace {

std::optional<DataType> type_from_code(int64_t code) {
  try {
    return onnx::data_type_from_code(code);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

ModelIndex::ModelIndex(onnx::Model model, ShapeHints options) : model_(std::move(model)), options_(std::move(options)) {
  for_each_graph(model_.graph, [&](const onnx::Graph& graph) { index(graph); });
  for (auto& [name, one] : tensors_) {
    names_.insert(name);
    if (one.definitions > 1) one = {.definitions = one.definitions, .readers = one.readers, .is_output = one.is_output};
  }
}

void ModelIndex::index(const onnx::Graph& graph) {
  for (const auto* infos : {&graph.value_infos, &graph.outputs, &graph.inputs}) {
    for (const onnx::ValueInfo& info : *infos) {
      tensors_[info.name].declared = &info;
      if (info.element_type != 0) tensors_[info.name].type = type_from_code(info.element_type);
    }
  }
  for (const onnx::ValueInfo& output : graph.outputs) tensors_[output.name].is_output = true;
  for (const onnx::NamedTensor& initializer : graph.initializers) {
    Entry& one = tensors_[initializer.name];
    ++one.definitions;
    one.stored = initializer.value;
    constants_.push_back(initializer.name);
    if (one.stored) one.type = one.stored.type();
  }
  for (const Node& node : graph.nodes) {
    if (!node.outputs.empty()) index(node);
  }
}

void ModelIndex::index(const Node& node) {
  nodes_.push_back(&node);
  names_.insert(node.name);
  bool follows_shape = is(&node, "Shape Size"), may_saturate = false;
  for (const std::string& name : node.inputs) {
    if (name.empty()) continue;
    Entry& input = tensors_[name];
    if (input.readers.empty() || input.readers.back() != &node) input.readers.push_back(&node);
    follows_shape |= input.follows_shape || input.definitions == 0;  // the nodes may be out of order
    may_saturate |= input.may_saturate && !is(&node, "Shape Size");
  }
  may_saturate |=
      follows_shape && is(&node, "Min Max Clip ReduceMin ReduceMax Less Greater LessOrEqual GreaterOrEqual");
  for (size_t place = 0; place < node.outputs.size(); ++place) {
    if (node.outputs[place].empty()) continue;
    const std::optional<DataType> type = result_type(node, place);
    Entry& output = tensors_[node.outputs[place]];
    ++output.definitions;
    output.producer = &node;
    output.stored = value_of_constant(node);
    if (output.stored) constants_.push_back(node.outputs[place]);
    if (type) output.type = type;
    output.follows_shape = follows_shape;
    output.may_saturate = may_saturate;
  }
}

std::optional<DataType> ModelIndex::result_type(const Node& node, size_t output) const {
  const auto like = [&](size_t input) { return entry(node.inputs[input]).type; };
  if (is(&node, "Constant ConstantOfShape")) {
    const Tensor value = is(&node, "Constant") ? value_of_constant(node)
                         : node.attributes.empty() || node.attributes[0].tensors.empty()
                             ? Tensor(DataType::float32, {})
                             : node.attributes[0].tensors[0].value;
    return value ? std::optional(value.type()) : std::nullopt;
  }
  if (is(&node, "Cast")) return type_from_code(int_of(node, "to", 0));
  if (is(&node, "Shape Size NonZero ArgMax ArgMin NonMaxSuppression")) return DataType::int64;
  if (is(&node, "Equal Less Greater LessOrEqual GreaterOrEqual IsNaN IsInf")) return DataType::boolean;
  if (is(&node, "TopK MaxPool") && output == 1) return DataType::int64;
  if (is(&node, "Where CastLike DequantizeLinear")) return like(1);
  if (is(&node, "QuantizeLinear")) {
    return node.inputs[2].empty() ? type_from_code(int_of(node, "output_dtype", 2)) : like(2);
  }
  if (is(&node, "OneHot")) return like(2);
  const bool is_unrelated = is(&node, "If Loop Scan EyeLike DynamicQuantizeLinear ConvInteger MatMulInteger") ||
                            !is_known_operator(node) || node.op_type.ends_with("_TRT");
  return is_unrelated || (output > 0 && !is(&node, "Split")) ? std::nullopt : like(0);
}

const ModelIndex::Entry& ModelIndex::entry(const std::string& name) const {
  static const Entry absent;
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? absent : found->second;
}

std::string ModelIndex::origin(const std::string& name) const {
  if (const Node* node = producer(name)) return fmt::format("from the {} node \"{}\"", node->op_type, node->label());
  return stored(name) ? "an initializer" : "an input";
}

const ShapeInference& ModelIndex::inference() const {
  if (!first_) first_ = infer_at_usual_shapes(model_, options_);
  return *first_;
}

const std::vector<ShapeInference>& ModelIndex::inferences() const {
  // Few enough that no limit in the model cuts them to one number.
  constexpr int64_t first_count = 3, second_count = 7;
  if (!inferences_.empty()) return inferences_;
  const std::optional<ShapeInference> second = infer_at_other_shapes(model_, inference());
  if (const std::optional<ShapeInference> further = infer_past_selections(model_, inference(), first_count)) {
    inferences_ = {*further,
                   infer_past_selections(model_, second.value_or(inference()), second_count).value_or(inference())};
  } else {
    inferences_ = {inference()};
    if (second) inferences_.push_back(*second);
  }
  return inferences_;
}

const ImportFault* ModelIndex::import_fault(const Node& node) const {
  for (const ImportFault& fault : inference().faults) {
    if (&model_.graph.nodes.at(fault.node) == &node) return &fault;
  }
  return nullptr;
}

Tensor ModelIndex::folded(const std::string& name) const {
  const Entry& one = entry(name);
  if (one.stored || one.producer == nullptr) return one.stored;
  const KnownTensor* first = inference().find(name);
  if (first == nullptr || !first->constant)
    return is(one.producer, "Identity") ? stored(one.producer->inputs[0]) : Tensor();
  if (one.follows_shape && needs_guess(model_, {})) {
    const KnownTensor* second = inferences().back().find(name);
    const bool agree = second != nullptr && second->constant && are_identical(first->constant, second->constant);
    if (one.may_saturate || !agree) return {};
  }
  return converted(first->constant, first->type.type);
}

Tensor ModelIndex::known_value(const std::string& name) const {
  Tensor value = folded(name);
  if (!value) fail("\"{}\" is known only at run time", name);
  return value;
}

std::optional<DataType> ModelIndex::type(const std::string& name) const {
  const KnownTensor* known = stored(name) ? nullptr : inference().find(name);
  return known != nullptr ? known->type.type : entry(name).type;
}

DataType ModelIndex::known_type(const std::string& name) const {
  if (const std::optional<DataType> found = type(name)) return *found;
  fail("the type of \"{}\" is unknown", name);
}

std::optional<Shape> ModelIndex::shape(const std::string& name) const {
  if (stored(name)) return stored(name).shape();
  const KnownTensor* first = inferences().front().find(name);
  if (first == nullptr) {
    // Declared sizes are too often wrong to be trusted.
    const onnx::ValueInfo* declared = entry(name).declared;
    if (declared == nullptr || !declared->shape || declared->shape->empty()) return std::nullopt;
    return Shape(declared->shape->size(), -1);
  }
  const KnownTensor* second = inferences().back().find(name);
  Shape sizes = first->type.shape;
  if (second == nullptr) return Shape(sizes.size(), -1);
  if (second->type.shape.size() != sizes.size()) return std::nullopt;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] != second->type.shape[axis]) sizes[axis] = -1;
  }
  return sizes;
}

Shape ModelIndex::known_shape(const std::string& name) const {
  if (const std::optional<Shape> found = shape(name)) return *found;
  fail("the shape of \"{}\" is unknown", name);
}

int64_t ModelIndex::known_size(const std::string& name, int64_t axis) const {
  const Shape sizes = known_shape(name);
  const int64_t size = sizes[checked_axis(axis, sizes.size())];
  if (size < 0) fail("the size of \"{}\" varies along axis {}", name, axis);
  return size;
}

}  // namespace kiln::edit
