#include "engine/make_recipe.h"

#include <algorithm>

#include "base/log.h"
#include "engine/engine_file.h"
#include "engine/head.h"
#include "engine/int8_recipe.h"
#include "engine/plugins.h"
#include "heads/append_nms.h"
#include "heads/exporters.h"
#include "heads/preprocessing.h"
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

onnx::Model read_onnx(ModelFile file) {
  onnx::Model model = onnx::read(file.content, file.folder);
  if (file.folder) heads::adopt_hugging_face_files(model, *file.folder);
  return model;
}

/// Where no shapes are given, a preprocessing that varies the picture's size gets a range of them.
ResolvedProfile profile_for(const onnx::Model& model, const std::map<std::string, ShapeRange>& shapes,
                            const Metadata& metadata) {
  ResolvedProfile profile = resolve_profile(model, shapes, metadata);
  if (!shapes.empty() || profile.notes.empty()) return profile;
  const std::map<std::string, ShapeRange> ranges = heads::shapes_for_preprocessing(model, metadata, profile.inputs);
  return ranges.empty() ? profile : resolve_profile(model, ranges, metadata);
}

/// Changes the model as the options ask, and puts it into the recipe with its inputs and metadata.
void adopt_model(Recipe& recipe, onnx::Model model, const BuildOptions& options) {
  Metadata chosen = options.metadata;
  // What was found of an old engine's head is found anew.
  std::erase_if(recipe.metadata, [](const auto& entry) { return entry.first.starts_with(heads::found_prefix); });
  chosen.merge(recipe.metadata);
  recipe.metadata = metadata_of(model, std::move(chosen));
  ResolvedProfile profile = profile_for(model, wanted_shapes(options, recipe.inputs), recipe.metadata);
  for (const std::string& note : profile.notes) log_note("{}", note);
  recipe.inputs = std::move(profile.inputs);
  if (!options.shapes.empty()) recipe.profiles.clear();

  const std::map<std::string, Shape> shapes = by_name(recipe.inputs, opt_shapes(recipe.inputs));
  if (!options.outputs.empty()) select_outputs(model.graph, options.outputs);
  list_custom_operators(model, recipe.metadata);
  repair::repair_before_build(model, shapes, options.strict);
  if (options.nms) {
    heads::append_nms(model, shapes, *options.nms, recipe.metadata, [&](const std::vector<Tensor>& inputs) {
      return run_on_cpu(model, shapes, inputs, options.threads);
    });
    for (const auto& [key, value] : model.metadata) {
      if (key.starts_with(heads::found_prefix)) recipe.metadata[key] = value;
    }
  }

  const bool has_scales = is_quantized(model) || !options.int8.ranges.empty() || options.int8.calibration;
  if (options.precision != Precision::automatic) {
    recipe.precision = options.precision;
  } else if (has_scales && (recipe.precision == Precision::automatic || !is_quantized(model))) {
    recipe.precision = Precision::int8;
  }
  const bool asks_for_speed = recipe.precision == Precision::fp16 || recipe.precision == Precision::bf16 ||
                              (recipe.precision == Precision::int8 && !is_quantized(model));
  recipe.needs_fp32 = has_integer_sums(model) || (has_bfloat16(model) && !asks_for_speed);
  recipe.onnx = [bytes = Blob::from(onnx::write(model))] { return bytes; };
}

}  // namespace

Recipe make_recipe(ModelFile file, const BuildOptions& options) {
  check_options(options);
  const bool is_engine = is_engine_file(file.content.bytes);
  Recipe recipe = is_engine ? EngineFile(file.content).recipe() : Recipe();
  adopt_model(recipe, is_engine ? recipe.read_model() : read_onnx(std::exchange(file, {})), options);
  recipe.effort = options.effort;
  if (!options.fp32_layers.empty()) recipe.fp32_layers = options.fp32_layers;
  settle_int8(recipe, options);
  return recipe;
}

ModelInfo preview(const ModelFile& file, const BuildOptions& options) {
  const onnx::Model model = read_onnx(file);
  ModelInfo info{.metadata = metadata_of(model, options.metadata)};
  info.inputs = profile_for(model, options.shapes, info.metadata).inputs;
  return info;
}

}  // namespace kiln
