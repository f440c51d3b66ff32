#include "ops/import/importer.h"

#include <algorithm>

#include "base/limits.h"
#include "onnx/functions.h"
#include "ops/import/bounded/rules.h"
#include "ops/import/schedule.h"
#include "ops/import/sequences.h"
#include "ops/import/table.h"

namespace kiln::importing {
namespace {

int64_t standard_opset(const onnx::Model& model) {
  if (model.opset() > 0) return model.opset();
  for (const onnx::Function& function : model.functions) {
    for (const onnx::Opset& opset : function.opsets) {
      if (onnx::is_standard_domain(opset.domain)) return opset.version;
    }
  }
  // Opsets came with the third version of the format, and are written after the graph.
  constexpr int64_t first_version_with_opsets = 3;
  if (model.opsets.empty() && model.ir_version >= first_version_with_opsets) {
    throw Error("the model names no opset, as happens when its file is cut short", "download or export it again");
  }
  return 1;
}

void require_within_limits(const TensorType& type) {
  limits::require(type.rank(), limits::rank, "axes in a tensor");
  limits::require(type.bytes(), limits::tensor_bytes, "bytes in a tensor");
}

Shape input_shape(const onnx::ValueInfo& input, const ImportOptions& options) {
  if (const auto given = options.shapes.find(input.name); given != options.shapes.end()) return given->second;
  const std::optional<Shape> declared = onnx::declared_shape(input);
  if (!declared || std::find(declared->begin(), declared->end(), -1) != declared->end()) {
    throw Error("its shape is dynamic", fmt::format("give one, as in --shape {}=1x3x640x640", input.name));
  }
  return *declared;
}

std::vector<std::string> needed_inputs(const Operator& entry, const onnx::Node& node) {
  std::vector<std::string> names;
  uint32_t rest = entry.needed_inputs;
  for (size_t i = 0; rest != 0 && i < node.inputs.size(); ++i, rest >>= 1U) {
    if ((rest & 1U) != 0 && !node.inputs[i].empty()) names.push_back(node.inputs[i]);
  }
  return names;
}

bool is_constant(const Binding& binding) {
  const Term term = binding.term;
  if (term.sequence() != nullptr) return std::ranges::all_of(term.sequence()->items, is_constant);
  return term.constant() && term.extents() == nullptr;
}

}  // namespace

std::string place_of(const onnx::Node& node) { return fmt::format("node \"{}\" ({})", node.label(), node.op_type); }

Importer::Scope::Scope(Scope* enclosing, const onnx::Graph& graph) : outer(enclosing) {
  for (const onnx::NamedTensor& tensor : graph.initializers) initializers[tensor.name] = &tensor;
}

Importer::Importer(const onnx::Model& model, const ImportOptions& options, Graph& graph, bounded::Bounds* bounds)
    : model_(model), graph_(graph), bounds_(bounds), opset_(standard_opset(model)), top_(nullptr, model.graph) {
  for (const onnx::ValueInfo& input : model.graph.inputs) {
    with_context(fmt::format("input \"{}\"", input.name), [&] { bind_input(input, options); });
  }
}

void Importer::bind_input(const onnx::ValueInfo& input, const ImportOptions& options) {
  const auto given = options.values.find(input.name);
  if (given == options.values.end() && top_.initializers.contains(input.name)) return;
  if (top_.bindings.contains(input.name)) fail("it is listed twice");
  const DataType type = onnx::declared_type(input);
  graph_.set_sources({input.name});
  if (given == options.values.end()) {
    const TensorType tensor{type, input_shape(input, options)};
    require_within_limits(tensor);
    return bind(input.name, Binding::widened({graph_, graph_.add_input(input.name, tensor)}), top_);
  }
  if (given->second.type() != type) fail("expected {}, got {}", name_of(type), name_of(given->second.type()));
  bind(input.name, Binding::widened(constant(graph_, given->second)), top_);
}

Binding Importer::find(const std::string& name, Scope& scope) {
  if (const auto bound = scope.bindings.find(name); bound != scope.bindings.end()) return bound->second;
  if (const auto stored = scope.initializers.find(name); stored != scope.initializers.end()) {
    Binding& binding = initializers_[stored->second];
    if (!binding.term) {
      with_context(fmt::format("tensor \"{}\"", name),
                   [&] { binding = Binding::widened(constant(graph_, value_of(*stored->second))); });
    }
    bind(name, binding, scope);
    return binding;
  }
  if (scope.outer == nullptr) fail("no input, initializer or node gives the tensor \"{}\"", name);
  return find(name, *scope.outer);
}

void Importer::bind(const std::string& name, Binding binding, Scope& scope) {
  const TensorType& type = binding.term.tensor_type();
  require_within_limits(type);
  // A tensor with no elements is known, so no device ever has to compute one.
  if (type.count() == 0 && !binding.term.constant()) {
    binding.term = constant(graph_, Tensor(type.type, type.shape)).with_extents(binding.term.extents());
  }
  if (const Sequence* sequence = binding.term.sequence()) {
    limits::require(sequence_items_ += std::ssize(sequence->items), limits::list_entries, "items in all sequences");
  }
  // Names serve to match ranges. A long chain of Identity nodes must not make adding them slow.
  constexpr size_t most_names = 256;
  const ValueId id = binding.term.id();
  if (&scope == &top_ && graph_.value(id).names.size() < most_names) graph_.add_name(id, name);
  scope.bindings[name] = binding;
}

void Importer::add(const onnx::Node& node) { add(node, top_); }

void Importer::add(const onnx::Node& node, Scope& scope) {
  limits::require(++imported_nodes_, limits::nodes, "nodes, with its loops unrolled");
  if (const onnx::Function* function = onnx::called_function(model_, node)) {
    for (const onnx::Node& inner : onnx::expand_call(*function, node)) add_inner(inner, scope);
    return;
  }
  if (&scope == &top_ && !deferred_names_.empty()) {
    for (const std::string& name : onnx::tensors_read(node)) {
      if (is_deferred(name)) return defer(node, {}, scope);
    }
  }
  add_operator(node, scope);
}

void Importer::add_inner(const onnx::Node& node, Scope& scope) {
  with_context(place_of(node), [&] { add(node, scope); });
}

void Importer::add_operator(const onnx::Node& node, Scope& scope) {
  const Operator* entry = find_operator(node);
  if (entry == nullptr) throw unknown_operators_error({&node});
  const std::vector<std::string> awaited = unknown_values(needed_inputs(*entry, node), scope);
  if (!awaited.empty() && bounds_ == nullptr) return defer(node, awaited, scope);

  std::vector<Binding> inputs;
  for (const std::string& name : node.inputs) {
    const Term input = inputs.emplace_back(name.empty() ? Binding() : find(name, scope)).term;
    if (input.sequence() != nullptr && !takes_sequences(entry->name)) fail("\"{}\" is a sequence, not a tensor", name);
  }
  const auto call_subgraph = [&](const onnx::Graph& subgraph, const Terms& arguments) {
    Terms results = call(subgraph, arguments, scope);
    graph_.set_sources({node.label()});
    return results;
  };
  OnnxNode view(node, std::move(inputs), graph_, opset_, call_subgraph);
  graph_.set_sources({node.label()});
  Terms results;
  try {
    results =
        bounds_ != nullptr ? bounded::import_node({view, *bounds_, *entry}, !awaited.empty()) : entry->import(view);
  } catch (const ValuesNeeded&) {
    if (bounds_ != nullptr) fail("its iterations depend on the data");
    const std::vector<std::string> read = unknown_values(onnx::tensors_read(node), scope);
    KILN_ASSERT(!read.empty());
    return defer(node, read, scope);
  }
  count_growth();
  const onnx::Attribute* unread = view.unread_attribute();
  if (unread != nullptr && opset_ > newest_checked_opset && entry->domain == Domain::standard) {
    throw Error(fmt::format("the attribute \"{}\" of opset {} is not supported", unread->name, opset_),
                fmt::format("export with opset {} or lower", newest_checked_opset));
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= results.size() || !results[i]) fail("output {} is not supported", i);
    bind(node.outputs[i], view.binding_for(results[i]), scope);
  }
}

void Importer::count_growth() {
  for (; counted_values_ < graph_.value_count(); ++counted_values_) {
    constant_bytes_ += static_cast<int64_t>(graph_.constant(counted_values_).bytes());
  }
  limits::require(constant_bytes_, limits::constant_bytes, "bytes in all constants, folded ones included");
  limits::require(std::ssize(graph_.nodes()), limits::nodes, "nodes, with its loops unrolled");
}

std::vector<std::string> Importer::unknown_values(std::vector<std::string> names, Scope& scope) {
  std::erase_if(names, [&](const std::string& name) { return is_constant(find(name, scope)); });
  return names;
}

void Importer::defer(const onnx::Node& node, const std::vector<std::string>& needed, const Scope& scope) {
  if (&scope != &top_) throw ValuesNeeded();
  needed_values_.insert(needed.begin(), needed.end());
  deferred_nodes_.push_back(node);
  mark_deferred(node);
}

void Importer::mark_deferred(const onnx::Node& node) {
  for (const std::string& name : node.outputs) {
    if (!name.empty()) deferred_names_.insert(name);
  }
}

Terms Importer::call(const onnx::Graph& subgraph, const Terms& inputs, Scope& outer) {
  if (inputs.size() != subgraph.inputs.size()) {
    fail("the subgraph takes {} inputs, but is given {}", subgraph.inputs.size(), inputs.size());
  }
  limits::require(++imported_nodes_, limits::nodes, "nodes, with its loops unrolled");
  Scope scope(&outer, subgraph);
  for (size_t i = 0; i < inputs.size(); ++i) bind(subgraph.inputs[i].name, Binding::widened(inputs[i]), scope);
  const std::vector<std::string> wanted = names_of(subgraph.outputs);
  for (const int index : schedule(subgraph, &wanted)) add_inner(subgraph.nodes[index], scope);
  Terms outputs;
  for (const std::string& name : wanted) outputs.push_back(find(name, scope).declared());
  return outputs;
}

}  // namespace kiln::importing
