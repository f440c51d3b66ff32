#include "engine/make_recipe.h"

#include <algorithm>

#include "base/log.h"
#include "engine/engine_file.h"
#include "engine/int8_recipe.h"
#include "heads/append_nms.h"
#include "onnx/file.h"
#include "quant/lower.h"
#include "repair/before_build.h"

namespace kiln {
namespace {

using Metadata = std::map<std::string, std::string>;

Metadata metadata_of(const onnx::Model& model, Metadata chosen) {
  for (const auto& [key, value] : model.metadata) chosen.try_emplace(key, value);
  return chosen;
}

void check_options(const BuildOptions& options) {
  if (options.effort < 0 || options.effort > most_effort) {
    fail("the effort must be from 0 to {}, not {}", most_effort, options.effort);
  }
  if (options.threads < 0) fail("the number of threads cannot be {}", options.threads);
}

void select_outputs(onnx::Graph& graph, const std::vector<std::string>& names) {
  std::vector<onnx::ValueInfo> declared = std::exchange(graph.outputs, {});
  declared.insert(declared.end(), graph.value_infos.begin(), graph.value_infos.end());
  for (const std::string& name : names) {
    const auto found =
        std::find_if(declared.begin(), declared.end(), [&](const auto& info) { return info.name == name; });
    graph.outputs.push_back(found != declared.end() ? *found : onnx::ValueInfo{.name = name});
  }
}

/// The options' shapes, and an old recipe's for the inputs that they leave out.
std::map<std::string, ShapeRange> wanted_shapes(const BuildOptions& options, const Profile& old) {
  std::map<std::string, ShapeRange> shapes = options.shapes;
  if (shapes.contains("")) return shapes;
  for (const TensorInfo& input : old) shapes.try_emplace(input.name, input.range);
  return shapes;
}

/// Changes the model as the options ask, and puts it into the recipe with its inputs and metadata.
void adopt_model(Recipe& recipe, onnx::Model model, const BuildOptions& options) {
  Metadata chosen = options.metadata;
  chosen.merge(recipe.metadata);
  recipe.metadata = metadata_of(model, std::move(chosen));
  ResolvedProfile profile = resolve_profile(model, wanted_shapes(options, recipe.inputs), recipe.metadata);
  for (const std::string& note : profile.notes) log_note("{}", note);
  recipe.inputs = std::move(profile.inputs);

  const std::map<std::string, Shape> shapes = by_name(recipe.inputs, opt_shapes(recipe.inputs));
  if (!options.outputs.empty()) select_outputs(model.graph, options.outputs);
  repair::repair_before_build(model, shapes, options.strict);
  if (options.nms) heads::append_nms(model, shapes, *options.nms);

  recipe.integer_sums = has_integer_sums(model);
  const bool has_scales = is_quantized(model) || !options.int8.ranges.empty() || options.int8.calibration;
  if (options.precision != Precision::automatic) {
    recipe.precision = options.precision;
  } else if (has_scales && (recipe.precision == Precision::automatic || !is_quantized(model))) {
    recipe.precision = Precision::int8;
  }
  recipe.onnx = [bytes = Blob::from(onnx::write(model))] { return bytes; };
}

}  // namespace

Recipe make_recipe(ModelFile file, const BuildOptions& options) {
  check_options(options);
  const bool is_engine = is_engine_file(file.content.bytes);
  Recipe recipe = is_engine ? EngineFile(file.content).recipe() : Recipe();
  adopt_model(recipe, is_engine ? recipe.read_model() : onnx::read(std::exchange(file.content, {}), file.folder),
              options);
  recipe.effort = options.effort;
  if (!options.fp32_layers.empty()) recipe.fp32_layers = options.fp32_layers;
  settle_int8(recipe, options);
  return recipe;
}

ModelInfo preview(const ModelFile& file, const BuildOptions& options) {
  const onnx::Model model = onnx::read(file.content, file.folder);
  ModelInfo info{.metadata = metadata_of(model, options.metadata)};
  info.inputs = resolve_profile(model, options.shapes, info.metadata).inputs;
  return info;
}

}  // namespace kiln
