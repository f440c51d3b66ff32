#include "edit/model_index.h"

#include "edit/stand_ins.h"
#include "edit/values.h"
#include "onnx/types.h"

namespace kiln::edit {
namespace {

using onnx::is_lacking_type;

constexpr int64_t code_of(DataType type) { return static_cast<int64_t>(type); }

/// How many elements of a constant differ between two inferences; 0 where either lacks its value.
int64_t varying_elements(const std::vector<ShapeInference>& inferences, const std::string& name) {
  const KnownTensor *a = inferences.front().find(name), *b = inferences.back().find(name);
  if (a == nullptr || b == nullptr || !a->constant || !b->constant) return 0;
  if (a->type != b->type) return std::max<int64_t>({a->type.count(), b->type.count(), 1});
  return differing_elements(a->constant, b->constant);
}

}  // namespace

ModelIndex::ModelIndex(onnx::Model model, ShapeHints options) : model_(std::move(model)), options_(std::move(options)) {
  for_each_graph(model_.graph, [&](const onnx::Graph& graph) { index(graph); });
  for (const Node* node : nodes_) {
    if (!has_lacking_type_ || subgraphs_of(*node).empty()) continue;
    // Such a type may pass through the subgraph, so nothing that follows it is trusted.
    for (Names pending = node->outputs; !pending.empty();) {
      Entry& one = tensors_[pending.back()];
      pending.pop_back();
      if (std::exchange(one.is_opaque, true)) continue;
      for (const Node* reader : one.readers) {
        if (!is(reader, "Shape Size")) pending.insert(pending.end(), reader->outputs.begin(), reader->outputs.end());
      }
    }
  }
  tensors_.erase("");
  for (auto& [name, one] : tensors_) {
    names_.insert(name);
    if (one.definitions > 1) one = {.definitions = one.definitions, .readers = one.readers, .is_output = one.is_output};
  }
}

void ModelIndex::index(const onnx::Graph& graph) {
  for (const auto* infos : {&graph.value_infos, &graph.outputs, &graph.inputs}) {
    for (const onnx::ValueInfo& info : *infos) {
      tensors_[info.name].declared = &info;
      if (info.element_type != 0) tensors_[info.name].type = info.element_type;
      tensors_[info.name].is_opaque |= is_lacking_type(info.element_type);
      has_lacking_type_ |= is_lacking_type(info.element_type) || (info.element_type == 0 && !info.unknown_type.empty());
    }
  }
  for (const onnx::ValueInfo& output : graph.outputs) tensors_[output.name].is_output = true;
  for (const onnx::NamedTensor& initializer : graph.initializers) {
    Entry& one = tensors_[initializer.name];
    ++one.definitions;
    one.stored = initializer.value;
    constants_.push_back(initializer.name);
    one.is_stored = true;
    one.type = onnx::type_code(initializer);
    has_lacking_type_ |= one.is_opaque = !one.stored;
  }
  for (const Node& node : graph.nodes) {
    if (!node.outputs.empty()) index(node);
  }
}

void ModelIndex::index(const Node& node) {
  nodes_.push_back(&node);
  names_.insert(node.name);
  // What a subgraph reads and computes is not indexed yet, and may be anything.
  const bool has_subgraph = !subgraphs_of(node).empty();
  bool follows_shape = is(&node, "Shape Size") || has_subgraph, is_opaque = false;
  for (const std::string& name : node.inputs) {
    if (name.empty()) continue;
    Entry& input = tensors_[name];
    if (input.readers.empty() || input.readers.back() != &node) input.readers.push_back(&node);
    follows_shape |= input.follows_shape || input.definitions == 0;  // the nodes may be out of order
    is_opaque |= input.is_opaque && !is(&node, "Shape Size");
  }
  for (size_t place = 0; place < node.outputs.size(); ++place) {
    if (node.outputs[place].empty()) continue;
    const int64_t type = result_type(node, place);
    Entry& output = tensors_[node.outputs[place]];
    ++output.definitions;
    output.producer = &node;
    output.stored = value_of_constant(node);
    output.is_stored = is(&node, "Constant");
    if (output.is_stored) constants_.push_back(node.outputs[place]);
    if (type != 0) output.type = type;
    output.follows_shape = follows_shape;
    output.is_opaque = is_opaque || is_lacking_type(output.type);
    has_lacking_type_ |= output.is_opaque;
  }
}

int64_t ModelIndex::result_type(const Node& node, size_t output) const {
  const auto like = [&](size_t input) { return entry(node.inputs[input]).type; };
  if (is(&node, "Constant ConstantOfShape")) {
    if (!node.attributes.empty() && !node.attributes[0].tensors.empty())
      return onnx::type_code(node.attributes[0].tensors[0]);
    const Tensor value = value_of_constant(node);
    return value ? code_of(value.type()) : is(&node, "Constant") ? 0 : code_of(DataType::float32);
  }
  if (is(&node, "Cast")) return int_of(node, "to", 0);
  if (is(&node, "Shape Size NonZero ArgMax ArgMin NonMaxSuppression SequenceLength")) return code_of(DataType::int64);
  if (is(&node, "Equal Less Greater LessOrEqual GreaterOrEqual IsNaN IsInf")) return code_of(DataType::boolean);
  if (is(&node, "TopK MaxPool") && output == 1) return code_of(DataType::int64);
  if (is(&node, "QuantizeLinear DequantizeLinear") && int_of(node, "output_dtype", 0) != 0)
    return int_of(node, "output_dtype", 0);
  if (is(&node, "Where CastLike DequantizeLinear")) return like(1);
  if (is(&node, "QuantizeLinear")) return node.inputs[2].empty() ? code_of(DataType::uint8) : like(2);
  if (is(&node, "OneHot")) return like(2);
  const bool is_unrelated = is(&node, "If Loop Scan EyeLike DynamicQuantizeLinear ConvInteger MatMulInteger") ||
                            !is_known_operator(node) || is_plugin_operator(node);
  return is_unrelated || (output > 0 && !is(&node, "Split")) ? 0 : like(0);
}

const ModelIndex::Entry& ModelIndex::entry(const std::string& name) const {
  static const Entry absent;
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? absent : found->second;
}

std::string ModelIndex::origin(const std::string& name) const {
  if (const Node* node = producer(name)) return fmt::format("from the {} node \"{}\"", node->op_type, node->label());
  return is_stored(name) ? "an initializer" : "an input";
}

const onnx::Model& ModelIndex::inferable() const {
  if (has_lacking_type_ && !stand_in_) stand_in_ = with_supported_types(model_);
  return stand_in_ ? *stand_in_ : model_;
}

ShapeInference ModelIndex::without_stand_ins(ShapeInference inference) const {
  if (!has_lacking_type_) return inference;
  std::erase_if(inference.faults, [&](const ImportFault& fault) { return fault.node >= std::ssize(graph().nodes); });
  for (auto& [name, known] : inference.tensors) {
    if (is_opaque(name)) known.constant = {};
  }
  return inference;
}

const ShapeInference& ModelIndex::inference() const {
  if (!first_) first_ = without_stand_ins(infer_at_usual_shapes(inferable(), options_));
  return *first_;
}

ShapeInference ModelIndex::infer_at(const Shapes& shapes) const {
  return without_stand_ins(infer_shapes(inferable(), {.shapes = shapes}));
}

const std::vector<ShapeInference>& ModelIndex::inferences() const {
  if (!inferences_.empty()) return inferences_;
  // The counts are few enough that no limit in the model cuts them to one number.
  constexpr Assumption one_way{3, true}, another_way{7, false};
  const std::optional<ShapeInference> second = infer_at_other_shapes(inferable(), inference());
  if (const std::optional<ShapeInference> further = infer_past_data(inferable(), inference(), one_way)) {
    inferences_ = {*further, infer_past_data(inferable(), second.value_or(inference()), another_way).value()};
  } else {
    inferences_ = {inference()};
    if (second) inferences_.push_back(*second);
  }
  for (ShapeInference& one : inferences_) one = without_stand_ins(std::move(one));
  return inferences_;
}

const ImportFault* ModelIndex::import_fault(const Node& node) const {
  for (const ImportFault& fault : inference().faults) {
    if (&model_.graph.nodes.at(fault.node) == &node) return &fault;
  }
  return nullptr;
}

/// Min, Less, Mod and the like can give one result at two shapes, and another at a third.
bool ModelIndex::hides_variation(const Node& node) const {
  int64_t varying = 0;
  // Picking fixed elements out of a list hides nothing.
  for (size_t input = moves_values(&node) ? 1 : 0; input < node.inputs.size(); ++input) {
    const int64_t count = varying_elements(inferences(), node.inputs[input]);
    const KnownTensor* known = inferences().front().find(node.inputs[input]);
    // PyTorch's expand asks whether a size is -1, which no size of a tensor is.
    if (is(&node, "Equal") && count == 0 && known != nullptr && known->constant &&
        extremes_of(known->constant).most < 0)
      return false;
    varying = std::max(varying, count);
  }
  const KnownTensor* result = inferences().front().find(node.outputs[0]);
  return result != nullptr && varying_elements(inferences(), node.outputs[0]) < std::min(varying, result->type.count());
}

bool ModelIndex::is_same_at_every_shape(const std::string& name, const Tensor& value) const {
  const auto agrees = [&](const KnownTensor* other) {
    return other->constant && are_identical(value, other->constant);
  };
  if (inferences().size() == 1) return true;
  const KnownTensor* second = inferences().back().find(name);
  if (second == nullptr || !agrees(second)) return false;
  std::set<const Node*> seen;
  for (Names pending = {name}; !pending.empty();) {
    const Entry& one = entry(pending.back());
    pending.pop_back();
    if (one.producer == nullptr || !one.follows_shape || is(one.producer, "Shape Size") ||
        !seen.insert(one.producer).second)
      continue;
    if (hides_variation(*one.producer)) return false;
    pending.insert(pending.end(), one.producer->inputs.begin(), one.producer->inputs.end());
    for (const onnx::Graph* subgraph : subgraphs_of(*one.producer)) {
      for (const onnx::ValueInfo& output : subgraph->outputs) pending.push_back(output.name);
    }
  }
  // A size can saturate too, as that of x[:100] does. The smallest inputs show it.
  if (!smallest_) {
    const ShapeInference plain = infer_at_small_shapes(inferable(), inference()).value_or(inference());
    smallest_ = without_stand_ins(infer_past_data(inferable(), plain, {}).value_or(plain));
  }
  const KnownTensor* third = smallest_->find(name);
  return third == nullptr || agrees(third);
}

Tensor ModelIndex::folded(const std::string& name) const {
  const Entry& one = entry(name);
  if (one.stored || one.producer == nullptr) return one.stored;
  const KnownTensor* known = inference().find(name);
  if (known == nullptr) known = inferences().front().find(name);
  if (known == nullptr || !known->constant)
    return is(one.producer, "Identity") ? stored(one.producer->inputs[0]) : Tensor();
  if (one.follows_shape && !is_same_at_every_shape(name, known->constant)) return {};
  return converted(known->constant, known->type.type);
}

Tensor ModelIndex::known_value(const std::string& name) const {
  Tensor value = folded(name);
  if (!value && is_opaque(name)) fail("\"{}\" comes from a type that Kiln cannot evaluate", name);
  if (!value) fail("\"{}\" is known only at run time", name);
  return value;
}

int64_t ModelIndex::type_code(const std::string& name) const {
  const Entry& one = entry(name);
  if (name.empty() || one.is_stored || one.is_opaque) return one.type;
  const KnownTensor* known = inference().find(name);
  if (known == nullptr && one.type == 0) known = inferences().front().find(name);
  return known != nullptr ? code_of(known->type.type) : one.type;
}

std::optional<DataType> ModelIndex::type(const std::string& name) const {
  return onnx::find_data_type(type_code(name));
}

DataType ModelIndex::known_type(const std::string& name) const {
  if (const std::optional<DataType> found = type(name)) return *found;
  fail("the type of \"{}\" is unknown", name);
}

std::optional<Shape> ModelIndex::shape(const std::string& name) const {
  if (stored(name)) return stored(name).shape();
  const KnownTensor* first = entry(name).definitions > 1 ? nullptr : inferences().front().find(name);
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

Shape ModelIndex::fixed_shape(const std::string& name) const {
  Shape sizes = known_shape(name);
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) known_size(name, axis);
  return sizes;
}

int64_t ModelIndex::known_size(const std::string& name, int64_t axis) const {
  const Shape sizes = known_shape(name);
  const int64_t size = sizes[checked_axis(axis, sizes.size())];
  if (size < 0) fail("the size of \"{}\" varies along axis {}", name, axis);
  return size;
}

}  // namespace kiln::edit
