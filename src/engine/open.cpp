// The ways to come by an engine: building, loading, and either by a file's content.
#include <algorithm>

#include "base/files.h"
#include "base/log.h"
#include "engine/engine_cache.h"
#include "engine/make_recipe.h"
#include "engine/plugins.h"
#include "engine/state.h"
#include "onnx/file.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

using StatePtr = std::shared_ptr<Engine::State>;

ModelFile read_model_file(const fs::path& path) {
  return {hold_file(path), path.has_parent_path() ? path.parent_path() : fs::path(".")};
}

std::string_view bytes_at(const void* data, size_t size) {
  if (data == nullptr && size > 0) fail("the model's address is null");
  return {static_cast<const char*>(data), size};
}

[[noreturn]] void fail_to_omit_recipe(std::string_view reason) {
  throw Error(fmt::format("the engine cannot do without its recipe: {}", reason),
              "drop --no-recipe, which is for CUDA engines of fixed shapes");
}

void check_stands_without_recipe(Engine::State& state) {
  for (const LayerInfo& layer : layers_of(*state.opt_partition())) {
    if (layer.tactic == "plugin") fail_to_omit_recipe(fmt::format("the layer \"{}\" is a custom operator", layer.name));
    if (layer.tactic != "reference" && layer.tactic != "staged") continue;
    fail_to_omit_recipe(fmt::format("the layer \"{}\" runs on the CPU", layer.name));
  }
}

Engine build_engine(ModelFile file, const Device& device, const BuildOptions& options, bool cached) {
  if (!options.recipe && !device.cuda) fail_to_omit_recipe("it is for the CPU");
  const Recipe recipe = make_recipe(std::move(file), options);
  if (!options.recipe && is_dynamic(recipe.inputs)) fail_to_omit_recipe("its shapes vary");

  const StatePtr state = (cached ? tune_or_recall : tune)(recipe, device, options.threads, options.progress);
  if (!options.recipe) check_stands_without_recipe(*state);
  state->saves_model = options.recipe;
  return EngineAccess::wrap(state);
}

Engine build_from_path(const fs::path& path, ModelFile file, const BuildOptions& options, bool cached) {
  const Device device = device_for_build(options);
  // Retuning an engine in place loses nothing, unless its model is left out or changed for good.
  const bool is_retuned =
      is_engine_file(file.content.bytes) && options.recipe && options.outputs.empty() && !options.nms;
  Engine engine = with_context(path.string(), [&] { return build_engine(std::move(file), device, options, cached); });
  std::error_code ignored;
  if (!is_retuned) EngineAccess::state_of(engine).source = fs::absolute(path, ignored);
  return engine;
}

/// Throws Error, saying why, where the file's plans do not fit the device.
StatePtr restore_plans(const EngineFile& file, const Recipe& recipe, const Device& device, int threads) {
  const bool stored_for_cpu = file.summary().info.device == "cpu";
  if (stored_for_cpu == device.cuda.has_value()) {
    fail("the engine was built for {}", stored_for_cpu ? "the CPU" : "a GPU");
  }
  auto state = std::make_shared<Engine::State>(recipe, device, threads);
  state->restore(file.plans(), file.summary());
  state->saves_model = recipe.onnx != nullptr;
  // A plan that was not stored is made now, while the file still holds the model.
  if (!is_dynamic(recipe.inputs)) state->opt_partition();
  return state;
}

void keep_model_in_memory(Recipe& recipe) {
  if (recipe.onnx) recipe.onnx = [model = recipe.onnx()] { return model; };
}

Engine load_engine(const Blob& content, const LoadOptions& options) {
  if (!is_engine_file(content.bytes)) {
    onnx::read(content);  // says what else it is
    throw Error("it is an ONNX model, not an engine", "build an engine from it first");
  }
  if (options.threads < 0) fail("the number of threads cannot be {}", options.threads);
  const EngineFile file(content);
  Recipe recipe = file.recipe();
  require_custom_operators(recipe.metadata);
  Device device = device_for_load(options.device, file.summary().info.device);
  // What the engine will come to read is checked now, not in the middle of its work.
  if (is_dynamic(recipe.inputs)) {
    keep_model_in_memory(recipe);
  } else if (!device.cuda || !file.summary().first_partition_outputs.empty()) {
    file.check_model();
  }

  std::string misfit = "the stored plans are to be ignored";
  if (!options.ignore_plans) {
    try {
      const StatePtr state = restore_plans(file, recipe, device, options.threads);
      misfit = state->backend().drawback();
      const bool replans = !misfit.empty() && options.rebuild && recipe.onnx && obstacle_to_building(device).empty();
      if (!replans) return EngineAccess::wrap(state);
    } catch (const Error& error) {
      misfit = fmt::format("no stored plan fits {}: {}", device.name(), error.what());
    }
    if (!options.rebuild) throw Error(misfit, "drop --no-rebuild, or retune it here with kiln build");
  }
  if (!recipe.onnx) {
    throw Error(misfit + "; and it was saved without its recipe", "build it from the ONNX file, for this machine");
  }
  if (const std::string obstacle = obstacle_to_building(device); !obstacle.empty()) {
    misfit += "; and " + obstacle;
    if (options.device != "auto")
      throw Error(misfit, "build the engine for this GPU with --target, or use --device cpu");
    device = {};
  }
  log_note("{}; rebuilding for {} from the engine's recipe", misfit, device.name());
  keep_model_in_memory(recipe);
  return EngineAccess::wrap(tune_or_recall(recipe, device, options.threads, options.progress));
}

}  // namespace

ModelInfo read_model_info(const fs::path& model, const BuildOptions& options) {
  const ModelFile file = read_model_file(model);
  return with_context(model.string(), [&] {
    return is_engine_file(file.content.bytes) ? EngineFile(file.content).summary().info : preview(file, options);
  });
}

Engine Engine::build(const fs::path& model, const BuildOptions& options) {
  return build_from_path(model, read_model_file(model), options, false);
}

Engine Engine::build(const void* model, size_t size, const BuildOptions& options) {
  return build_engine({.content = {.bytes = bytes_at(model, size)}}, device_for_build(options), options, false);
}

Engine Engine::load(const fs::path& file, const LoadOptions& options) {
  const Blob content = hold_file(file);
  return with_context(file.string(), [&] { return load_engine(content, options); });
}

Engine Engine::load(const void* data, size_t size, const LoadOptions& options) {
  return load_engine(aligned_copy(bytes_at(data, size)), options);
}

Engine Engine::open(const fs::path& model, const BuildOptions& build, const LoadOptions& load) {
  ModelFile file = read_model_file(model);
  if (is_engine_file(file.content.bytes)) {
    return with_context(model.string(), [&] { return load_engine(file.content, load); });
  }
  return build_from_path(model, std::move(file), build, true);
}

Engine Engine::open(const void* model, size_t size, const BuildOptions& build, const LoadOptions& load) {
  const std::string_view bytes = bytes_at(model, size);
  if (is_engine_file(bytes)) return Engine::load(model, size, load);
  return build_engine({.content = {.bytes = bytes}}, device_for_build(build), build, true);
}

}  // namespace kiln
