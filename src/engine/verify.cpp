#include "kiln/verify.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "engine/deviation.h"
#include "engine/layer_errors.h"
#include "engine/selection.h"
#include "engine/state.h"
#include "graph/evaluate.h"
#include "graph/rewriter.h"
#include "ops/elementwise.h"
#include "plan/lower.h"
#include "quant/lower.h"

namespace kiln {
namespace {

double default_tolerance(Precision precision) {
  constexpr double fp32 = 1e-3;
  constexpr double fp16 = 3e-2;
  constexpr double bf16 = 0.15;
  constexpr double int8 = 0.25;
  if (precision == Precision::int8) return int8;
  if (precision == Precision::bf16) return bf16;
  return precision == Precision::fp16 ? fp16 : fp32;
}

/// The engine's own device and choices, on a graph that gives other outputs than the model does.
std::vector<Tensor> run_on_device(Planner& planner, const Graph& graph, Tensors inputs) {
  Backend& backend = planner.backend();
  return backend.make_runner()->run(backend.compile(make_plan(graph, planner.traits()), {}), inputs);
}

/// Makes an output of each named result that is not just on its way through a chain of elementwise nodes.
Graph with_layer_results(Graph graph) {
  std::vector<int> other_readers = use_counts(graph);
  for (const Node& node : graph.nodes()) {
    if (node.op.as<Elementwise>() == nullptr) continue;
    for (const ValueId id : node.inputs) --other_readers[id];
  }
  for (const Node& node : graph.nodes()) {
    const ValueId id = node.outputs[0];
    const Value& value = graph.value(id);
    if (other_readers[id] > 0 && !value.names.empty()) graph.add_output(value.names[0], id);
  }
  return graph;
}

std::optional<Deviation> first_layer_beyond(double tolerance, Planner& planner, const Graph& imported, Tensors inputs) {
  const Graph graph = with_layer_results(planner.lowered(imported));
  const std::vector<Tensor> results = run_on_device(planner, graph, inputs);
  NamedTensors on_device;
  for (size_t i = 0; i < results.size(); ++i) on_device[graph.outputs()[i].name] = results[i];

  std::optional<Deviation> first;
  evaluate(imported, inputs, [&](ValueId id, const Tensor& expected) {
    for (const std::string& name : imported.value(id).names) {
      if (first || !on_device.contains(name)) continue;
      const double error = relative_error(converted(on_device[name], expected.type()), expected);
      const Node* node = imported.producer(id);
      if (error > tolerance) first = {node != nullptr && !node->sources.empty() ? node->sources[0] : name, error};
    }
  });
  return first;
}

std::vector<Deviation> compare(const std::vector<std::string>& names, Tensors actual, Tensors expected) {
  std::vector<Deviation> deviations;
  for (size_t i = 0; i < names.size(); ++i) {
    if (std::ranges::any_of(to_vector<float>(expected[i]), [](float value) { return std::isnan(value); })) {
      throw Error(fmt::format("the model itself gives NaN in \"{}\", so nothing can be verified", names[i]),
                  "give it a real input with --input; if that does not help, its weights are at fault");
    }
    deviations.push_back({names[i], relative_error(actual[i], expected[i])});
  }
  return deviations;
}

std::vector<Deviation> compare_outputs(const Engine& engine, const onnx::Model& model, const Batch& inputs) {
  const std::vector<Tensor> actual = Context(engine).run(inputs);
  NamedTensors named;
  for (size_t i = 0; i < inputs.size(); ++i) named[engine.inputs()[i].name] = inputs[i];
  std::vector<std::string> names;
  for (const TensorInfo& output : engine.outputs()) names.push_back(output.name);
  return compare(names, actual, evaluate(model, named));
}

std::vector<Deviation> compare_graph(Planner& planner, const Graph& graph, Tensors inputs) {
  std::vector<std::string> names;
  for (const Port& output : graph.outputs()) names.push_back(output.name);
  return compare(names, run_on_device(planner, planner.lowered(graph), inputs), evaluate(graph, inputs));
}

bool all_within(const std::vector<Deviation>& deviations, double tolerance) {
  return std::all_of(deviations.begin(), deviations.end(), [&](const Deviation& d) { return d.error <= tolerance; });
}

}  // namespace

Verification verify(const Engine& engine, const VerifyOptions& options) {
  if (!(options.tolerance >= 0)) fail("the tolerance cannot be {}", options.tolerance);
  Planner& planner = EngineAccess::state_of(engine);
  const Recipe& recipe = planner.recipe();
  const onnx::Model model = recipe.read_model();
  const Batch inputs =
      options.inputs.empty() ? random_inputs(recipe.inputs, opt_shapes(recipe.inputs), options.seed) : options.inputs;

  Verification result{.tolerance = options.tolerance > 0 ? options.tolerance : default_tolerance(engine.precision()),
                      .outputs = compare_outputs(engine, model, inputs)};
  result.passed = all_within(result.outputs, result.tolerance);
  if (!result.passed) {
    const Imported imported = import_model(model, {.shapes = by_name(recipe.inputs, shapes_of(inputs))});
    const Graph graph = ahead_of_selection(imported.graph);
    if (imported.remainder || selects(imported.graph)) {
      log_note("the outputs differ, as rounding may reorder what the model selects; comparing what it selects from");
      result.outputs = compare_graph(planner, graph, inputs);
      result.passed = !result.outputs.empty() && all_within(result.outputs, result.tolerance);
    }
    if (!result.passed) result.first_layer = first_layer_beyond(result.tolerance, planner, graph, inputs);
  }
  if (engine.precision() == Precision::int8) {
    result.int8_layers = rank_int8_layers(recipe, {&inputs, 1}, planner.threads());
  }
  return result;
}

}  // namespace kiln
