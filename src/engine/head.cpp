#include "engine/head.h"

#include "base/log.h"
#include "engine/state.h"
#include "heads/feed.h"
#include "heads/preprocessing.h"
#include "heads/recognise.h"
#include "heads/result_graph.h"
#include "passes/optimize.h"
#include "plan/lower.h"

namespace kiln {
namespace {

/// The kernels take all other options as arguments.
void compile_kernels(heads::HeadSpec spec, const heads::ModelFacts& model, Backend& backend) {
  heads::ResultShapes shapes{.batch = model.inputs.batch, .canvas = model.inputs.size};
  for (const heads::Output& output : model.outputs) shapes.outputs.push_back({output.type, output.shape});
  spec.traits.scale = {1};
  spec.traits = heads::with_plain_preprocessing(spec.traits, spec.inputs.type);
  for (const bool variant : {false, true}) {
    spec.traits.interpolation = variant ? Interpolation::cubic : Interpolation::linear;
    compile_head_graph(heads::letterbox_graph(spec, shapes.batch, shapes.canvas), backend);
    if (std::ranges::any_of(model.outputs, &heads::Output::varies)) continue;  // they are read on the host
    compile_head_graph(heads::result_graph(spec, {.multi_label = variant}, shapes), backend);
  }
}

}  // namespace

heads::ModelFacts facts_of(const Engine& engine) {
  Engine::State& state = EngineAccess::state_of(engine);
  heads::ModelInputs inputs = heads::ModelInputs::of(engine.inputs());
  std::vector<TensorInfo> outputs;
  for (const ImportedOutput& output : state.opt_partition()->model_outputs) {
    outputs.push_back({output.name, output.type, output.deferred ? Shape{-1} : output.shape});
  }
  const heads::Metadata& metadata = engine.metadata();
  const bool reads_graph = !metadata.contains(heads::evidence_key) && state.recipe().onnx;
  return {std::move(inputs), outputs, metadata,
          reads_graph ? heads::GraphEvidence::of(state.recipe().read_model())
                      : heads::GraphEvidence::parse(heads::entry_of(metadata, heads::evidence_key)),
          [engine](const std::vector<Tensor>& values) { return Context(engine).run(values); }};
}

heads::HeadSpec recognise_for_frames(const Engine& engine, const DetectorTraits& given) {
  if (engine.metadata().contains(timing_only_key)) {
    throw Error("the engine was built for timing only: its INT8 scales are made up, so its results mean nothing",
                "build it again with --calibrate or --ranges");
  }
  const heads::ModelFacts model = facts_of(engine);
  model.inputs.require_known_roles();
  if (given.task != Task::classify && heads::recognise_layout(model, given).task() == Task::classify) {
    throw Error("the model is a classifier, which gives no boxes", "use `kiln classify`, or a Classifier");
  }
  heads::HeadSpec spec = heads::recognise(model, given);
  heads::require_input_range(engine.ranges(), spec);
  if (spec.inputs.min_batch > spec.most_pictures) {
    throw Error(
        fmt::format("the engine takes {} pictures at once, but the model's own NMS or its outputs are fixed at {}",
                    spec.inputs.min_batch, spec.most_pictures),
        "build it for that batch, or export it without NMS");
  }
  return spec;
}

std::vector<Tensor> run_on_cpu(const onnx::Model& model, const std::map<std::string, Shape>& shapes, Tensors inputs,
                               int threads) {
  const std::unique_ptr<Backend> backend = make_backend({}, {.threads = threads});
  const Plan plan = make_plan(optimize(import_model(model, {.shapes = shapes}).graph), backend->traits());
  return backend->make_runner()->run(backend->compile(plan, {}), inputs);
}

ExecutablePtr compile_head_graph(const Graph& graph, Backend& backend) {
  return backend.compile(make_plan(graph, backend.traits()), {});
}

heads::Metadata prepare_head(const Engine& engine) {
  heads::Metadata entries;
  try {
    const heads::ModelFacts model = facts_of(engine);
    std::vector<heads::HeadSpec> candidates;
    try {
      candidates.push_back(heads::recognise_layout(model));
      entries = heads::head_to_metadata(heads::recognise(model));
    } catch (const Error& error) {
      log_debug("the engine leaves its head to be described: {}", error.what());
      if (candidates.empty()) candidates = heads::fitting_layouts(model);
    }
    if (model.graph.is_known && !candidates.empty()) {
      entries[heads::evidence_key] = model.graph.text();
    }
    Engine::State& state = EngineAccess::state_of(engine);
    for (const heads::HeadSpec& spec : candidates) {
      if (state.device().cuda) compile_kernels(spec, model, state.backend());
    }
  } catch (const Error& error) {
    log_debug("the engine holds no kernels for a Detector: {}", error.what());
  }
  return entries;
}

}  // namespace kiln
