#include "ops/import.h"

#include <algorithm>

#include "base/text.h"
#include "graph/evaluate.h"
#include "onnx/functions.h"
#include "ops/import/bounded/rules.h"
#include "ops/import/importer.h"
#include "ops/import/schedule.h"
#include "ops/import/sequences.h"
#include "ops/import/table.h"

namespace kiln {
namespace {

using importing::Importer;

/// Inputs, initializers and the outputs of nodes.
std::vector<std::string> tensor_names(const onnx::Graph& graph) {
  std::vector<std::string> names = importing::names_of(graph.inputs);
  for (const onnx::NamedTensor& tensor : graph.initializers) names.push_back(tensor.name);
  for (const onnx::Node& node : graph.nodes) names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  std::erase(names, "");
  return names;
}

std::vector<std::string> wanted_outputs(const onnx::Graph& graph, const ImportOptions& options) {
  const std::vector<std::string> own = importing::names_of(graph.outputs);
  if (options.outputs.empty()) {
    if (own.empty()) throw Error("the model has no outputs", "name the tensors to keep with --outputs");
    return own;
  }
  const std::vector<std::string> names = tensor_names(graph);
  const std::unordered_set<std::string> known(names.begin(), names.end());
  for (const std::string& name : options.outputs) {
    if (known.contains(name)) continue;
    throw Error(fmt::format("the model has no tensor \"{}\"", name), "its own outputs are: " + joined(own, ", "));
  }
  return options.outputs;
}

void require_known_operators(const onnx::Model& model, const std::vector<int>& order) {
  std::vector<const onnx::Node*> unknown;
  for (const int index : order) {
    const std::vector<const onnx::Node*> more = importing::unknown_nodes(model, model.graph.nodes[index]);
    unknown.insert(unknown.end(), more.begin(), more.end());
  }
  if (!unknown.empty()) throw importing::unknown_operators_error(unknown);
}

onnx::ValueInfo declaration_of(const onnx::Graph& graph, const std::string& name) {
  for (const std::vector<onnx::ValueInfo>* infos : {&graph.outputs, &graph.value_infos}) {
    for (const onnx::ValueInfo& info : *infos) {
      if (info.name == name) return info;
    }
  }
  return {.name = name};
}

ImportedOutput deferred_output(const onnx::ValueInfo& declared) {
  ImportedOutput output{.name = declared.name, .deferred = true};
  if (declared.element_type != 0) output.type = onnx::data_type_from_code(declared.element_type);
  if (declared.shape) output.shape.assign(declared.shape->size(), -1);
  output.bound = onnx::declared_shape(declared).value_or(Shape{-1});
  return output;
}

/// Also gives `graph` an output for each computed tensor that the remainder reads.
Remainder remainder_of(const onnx::Model& model, Importer& importer, std::vector<onnx::ValueInfo> outputs,
                       Graph& graph) {
  onnx::Model rest{.ir_version = model.ir_version, .opsets = model.opsets, .functions = model.functions};
  rest.graph.nodes = importer.deferred_nodes();
  rest.graph.outputs = std::move(outputs);
  std::unordered_set<std::string> given;
  for (const Port& port : graph.outputs()) given.insert(port.name);
  const auto hand_on = [&](const std::string& name, const importing::Term& term) {
    if (term.constant()) return rest.graph.initializers.push_back({name, term.constant()});
    rest.graph.inputs.push_back(onnx::make_value_info(name, term.type(), term.shape()));
    if (!given.contains(name)) graph.add_output(name, term.id());
  };
  std::set<std::string> needed = importer.needed_values();
  std::unordered_set<std::string> seen;
  for (const onnx::Node& node : importer.deferred_nodes()) {
    graph.set_sources({node.label()});
    for (const std::string& name : onnx::tensors_read(node)) {
      if (importer.is_deferred(name) || !seen.insert(name).second) continue;
      const importing::Term term = importer.find(name).declared();
      if (term.sequence() == nullptr) {
        hand_on(name, term);
        continue;
      }
      const bool is_needed = needed.erase(name) > 0;
      onnx::Node rebuilt{.op_type = "SequenceConstruct", .outputs = {name}};
      for (const importing::Binding& item : term.sequence()->items) {
        hand_on(rebuilt.inputs.emplace_back(fmt::format("{}[{}]", name, rebuilt.inputs.size())), item.declared());
        if (is_needed && !item.term.constant()) needed.insert(rebuilt.inputs.back());
      }
      rest.graph.nodes.push_back(std::move(rebuilt));
    }
  }
  return {std::move(rest), {needed.begin(), needed.end()}};
}

void import_nodes(const onnx::Model& model, const std::vector<int>& order, Importer& importer) {
  for (const int index : order) {
    const onnx::Node& node = model.graph.nodes[index];
    with_context(importing::place_of(node), [&] { importer.add(node); });
  }
}

importing::Term output_term(Importer& importer, const std::string& name) {
  const importing::Term term = importer.find(name).declared();
  if (term.sequence() == nullptr) return term;
  throw Error(fmt::format("the output \"{}\" is a sequence", name), "export the model with its items as outputs");
}

/// `nms_limits` comes from an earlier attempt, or is empty. It is replaced where another attempt would do less work.
BoundedImport attempt_bounded(const onnx::Model& model, const ImportOptions& options, Shape& nms_limits) {
  namespace bounded = importing::bounded;
  const std::vector<std::string> wanted = wanted_outputs(model.graph, options);
  BoundedImport result;
  Graph& graph = result.imported.graph;
  bounded::Bounds bounds(graph, std::exchange(nms_limits, {}));
  Importer importer(model, options, graph, &bounds);
  import_nodes(model, importing::schedule(model.graph, &wanted), importer);
  bounded::Sizes table;
  for (const std::string& name : wanted) {
    graph.set_sources({name});
    const importing::Term term = output_term(importer, name);
    graph.add_output(name, term.extents() != nullptr ? bounded::packed(term).reshape(term.shape()).id() : term.id());
    ImportedOutput& output = result.imported.outputs.emplace_back(ImportedOutput{name, term.type(), {}, term.shape()});
    for (const bounded::Size& size : bounded::sizes_of(term)) {
      output.shape.push_back(table.emplace_back(size).known().value_or(-1));
    }
  }
  graph.set_sources({"output sizes"});
  table.emplace_back(0);
  importing::Term sizes = bounds.tensors().make(table, {std::ssize(table)});
  if (bounds.assertions()) sizes = sizes + bounds.assertions();
  if (!sizes.constant()) graph.add_output("output sizes", sizes.id());
  graph.set_sources({});
  const Shape useful = bounded::useful_nms_rows(graph, bounds.nms_results());
  for (size_t i = 0; i < useful.size(); ++i) {
    if (useful[i] < graph.type(bounds.nms_results()[i]).shape[1]) nms_limits = useful;
  }
  result.padded_flops = bounds.padded_flops;
  result.padded_bytes = bounds.padded_bytes;
  return result;
}

/// Runs one stage. `tensors` holds its inputs, and gains its outputs.
void run_stage(const Graph& graph, NamedTensors& tensors) {
  std::vector<Tensor> inputs;
  for (const Port& port : graph.inputs()) {
    const auto given = tensors.find(port.name);
    if (given == tensors.end()) fail("no value is given for the input \"{}\"", port.name);
    if (type_of(given->second) != graph.type(port.value)) {
      fail("the input \"{}\" takes {}, not {}", port.name, to_string(graph.type(port.value)),
           to_string(type_of(given->second)));
    }
    inputs.push_back(given->second);
  }
  const std::vector<Tensor> results = evaluate(graph, inputs);
  for (size_t i = 0; i < results.size(); ++i) tensors[graph.outputs()[i].name] = results[i];
}

}  // namespace

Imported import_model(const onnx::Model& model, const ImportOptions& options) {
  onnx::require_bounded_calls(model);
  const std::vector<std::string> wanted = wanted_outputs(model.graph, options);
  const std::vector<int> order = importing::schedule(model.graph, &wanted);
  require_known_operators(model, order);

  Imported imported;
  Importer importer(model, options, imported.graph);
  import_nodes(model, order, importer);
  std::vector<onnx::ValueInfo> deferred;
  for (const std::string& name : wanted) {
    if (importer.is_deferred(name)) {
      imported.outputs.push_back(deferred_output(deferred.emplace_back(declaration_of(model.graph, name))));
      continue;
    }
    imported.graph.set_sources({name});
    const importing::Term term = output_term(importer, name);
    imported.graph.add_output(name, term.id());
    imported.outputs.push_back({name, term.type(), term.shape(), term.shape()});
  }
  if (!deferred.empty()) imported.remainder = remainder_of(model, importer, std::move(deferred), imported.graph);
  imported.graph.set_sources({});
  return imported;
}

BoundedImport import_bounded(const onnx::Model& model, const ImportOptions& options) {
  Shape nms_limits;
  BoundedImport result = attempt_bounded(model, options, nms_limits);
  if (!nms_limits.empty()) result = attempt_bounded(model, options, nms_limits);
  return result;
}

std::vector<Tensor> evaluate(const onnx::Model& model, const NamedTensors& inputs,
                             const std::vector<std::string>& outputs) {
  NamedTensors tensors = inputs;
  ImportOptions options{.outputs = outputs};
  for (const auto& [name, tensor] : inputs) options.shapes[name] = tensor.shape();
  Imported stage = import_model(model, options);
  const std::vector<ImportedOutput> wanted = stage.outputs;
  for (run_stage(stage.graph, tensors); stage.remainder; run_stage(stage.graph, tensors)) {
    const Remainder rest = std::move(*stage.remainder);
    ImportOptions known;
    for (const std::string& name : rest.needed_values) known.values[name] = tensors.at(name);
    stage = import_model(rest.model, known);
  }
  std::vector<Tensor> results;
  results.reserve(wanted.size());
  for (const ImportedOutput& output : wanted) results.push_back(tensors.at(output.name));
  return results;
}

const KnownTensor* ShapeInference::find(const std::string& name) const {
  const auto found = tensors.find(name);
  return found == tensors.end() ? nullptr : &found->second;
}

ShapeInference infer_shapes(const onnx::Model& model, const ImportOptions& options) {
  onnx::require_bounded_calls(model);
  ShapeInference result{.shapes = options.shapes};
  Graph graph;
  Importer importer(model, options, graph);
  for (const int index : importing::schedule(model.graph, nullptr)) {
    const onnx::Node& node = model.graph.nodes[index];
    const std::vector<const onnx::Node*> unknown = importing::unknown_nodes(model, node);
    try {
      if (!unknown.empty()) throw importing::unknown_operators_error(unknown);
      importer.add(node);
    } catch (const Error& error) {
      result.faults.push_back({index, error.what(), error.hint(), !unknown.empty()});
      importer.mark_deferred(node);
    }
  }
  for (const onnx::NamedTensor& tensor : model.graph.initializers) {
    if (!tensor.value) importer.mark_deferred({.outputs = {tensor.name}});
  }
  for (const std::string& name : tensor_names(model.graph)) {
    if (importer.is_deferred(name)) continue;
    const importing::Binding binding = importer.find(name);
    if (binding.term.sequence() != nullptr) continue;
    result.tensors[name] = {{binding.declared_type(), binding.term.shape()}, binding.term.constant()};
  }
  return result;
}

bool is_known_operator(const onnx::Node& node) { return importing::find_operator(node) != nullptr; }

bool is_plugin_operator(const onnx::Node& node) {
  const importing::Operator* entry = importing::find_operator(node);
  return entry != nullptr && entry->domain == importing::Domain::plugin;
}

}  // namespace kiln
