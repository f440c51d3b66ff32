#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "compat/formats.h"
#include "compat/ports.h"
#include "compat/state.h"
#include "compat/types.h"
#include "cuda/runtime/caller_context.h"
#include "engine/engine_cache.h"

namespace kiln::trt {
namespace {

std::vector<TensorInfo> ports_of(const Engine& engine) {
  std::vector<TensorInfo> ports = engine.inputs();
  ports.insert(ports.end(), engine.outputs().begin(), engine.outputs().end());
  return ports;
}

/// A program for TensorRT 8 may hold INT32 buffers without asking, whoever built the engine.
Engine with_types_of_release(const Engine& engine, int release) {
  std::vector<Port> misfits;
  for (const TensorInfo& port : ports_of(engine)) {
    if (type_in_release(port.type, release) != port.type) misfits.push_back({port.name, port.name});
  }
  if (misfits.empty()) return engine;
  Engine::State& state = EngineAccess::state_of(engine);
  Recipe recipe = state.recipe();
  const std::string obstacle = recipe.onnx ? obstacle_to_building(state.device()) : "it was saved without its recipe";
  const std::string misfit = fmt::format("TensorRT {} lacks the type of \"{}\"", release, misfits[0].name);
  if (!obstacle.empty()) {
    throw Error(fmt::format("{}, and the engine cannot be rebuilt: {}", misfit, obstacle),
                "for INT64, choose release 10; or build the engine through this interface");
  }
  log_note("{}; rebuilding the engine from its recipe", misfit);
  adapt_ports(recipe, misfits, {}, release);
  return EngineAccess::wrap(tune_or_recall(recipe, state.device(), state.threads(), {}));
}

IoTensor io_tensor_of(const TensorInfo& port, const PortLayout& layout, bool is_input) {
  const int components = traits_of(layout).components;
  const Shape shape = logical_shape(layout, port.shape);
  const bool fits = layout.format == 0 || (layout.channels >= 0 && layout.channels < unbounded_size &&
                                           stored_shape(layout, shape) == port.shape);
  if (!fits) fail("the engine's format of \"{}\" does not fit its shape", port.name);
  return {port.name,
          port.type,
          shape,
          is_input,
          static_cast<Format>(layout.format),
          components > 1 ? channel_axis(layout, shape.size()) : -1,
          components,
          fmt::format("{} {}", name_of(port.type), traits_of(layout).name)};
}

std::shared_ptr<const CudaEngineState> state_for(const Engine& built, const cuda::CallerContext& caller, int release) {
  auto state = std::make_shared<CudaEngineState>(CudaEngineState{caller.hold(), with_types_of_release(built, release)});
  const Engine::State& inner = EngineAccess::state_of(state->engine);
  const Recipe& recipe = inner.recipe();
  if (inner.device().cuda) state->gpu = &cuda::Device::open(inner.device().cuda->ordinal);
  for (const TensorInfo& port : ports_of(state->engine)) {
    const auto found = recipe.layouts.find(port.name);
    state->layouts.push_back(found != recipe.layouts.end() ? found->second : PortLayout());
    state->tensors.push_back(io_tensor_of(port, state->layouts.back(), state->tensors.size() < recipe.inputs.size()));
  }
  state->profiles = recipe.profiles.empty() ? std::vector<Profile>{recipe.inputs} : recipe.profiles;
  for (size_t index = 0; index < state->profiles.size(); ++index) {
    for (size_t i = 0; i < recipe.inputs.size(); ++i) {
      ShapeRange& range = state->profiles[index][i].range;
      for (Shape* shape : {&range.min, &range.opt, &range.max}) *shape = logical_shape(state->layouts[i], *shape);
    }
    if (index > 0 && release >= 10) continue;
    const std::string suffix = index == 0 ? "" : fmt::format(" [profile {}]", index);
    for (const IoTensor& tensor : state->tensors) state->binding_names.push_back(tensor.name + suffix);
  }
  return state;
}

}  // namespace

std::string callers_device() {
  const std::optional<int> gpu = cuda::current_gpu();
  return gpu ? fmt::format("cuda:{}", *gpu) : "cpu";
}

CudaEngine CudaEngine::build(const Network& network, const Config& config) {
  const cuda::CallerContext caller;
  const Engine engine = build_network(network, config);
  return CudaEngine(state_for(engine, caller, network.model->state().release));
}

CudaEngine CudaEngine::deserialize(const void* data, size_t size, int release) {
  const cuda::CallerContext caller;
  return CudaEngine(state_for(Engine::load(data, size, {.device = callers_device()}), caller, release));
}

CudaEngine CudaEngine::load(const std::filesystem::path& file, const std::string& device, int release) {
  const cuda::CallerContext caller;
  return CudaEngine(state_for(Engine::load(file, {.device = device}), caller, release));
}

const Engine& CudaEngine::engine() const { return state_->engine; }

const std::vector<IoTensor>& CudaEngine::tensors() const { return state_->tensors; }

size_t CudaEngine::index_of(std::string_view name) const {
  const auto found = std::ranges::find(tensors(), name, &IoTensor::name);
  if (found != tensors().end()) return found - tensors().begin();
  std::vector<std::string> names;
  for (const IoTensor& tensor : tensors()) names.push_back(tensor.name);
  fail("the engine has no tensor \"{}\": its tensors are {}", name, joined(names, ", "));
}

int CudaEngine::profile_count() const { return static_cast<int>(state_->profiles.size()); }

ShapeRange CudaEngine::profile_shapes(size_t input, int profile) const {
  if (profile < 0 || profile >= profile_count()) {
    fail("there is no optimization profile {}: the engine has {}", profile, profile_count());
  }
  if (!tensors().at(input).is_input) fail("\"{}\" is no input", tensors()[input].name);
  return state_->profiles[profile][input].range;
}

const std::vector<std::string>& CudaEngine::binding_names() const { return state_->binding_names; }

size_t CudaEngine::tensor_of_binding(int binding) const {
  if (binding < 0 || binding >= std::ssize(binding_names())) {
    fail("the engine has no binding {}: its bindings are {}", binding, joined(binding_names(), ", "));
  }
  return binding % tensors().size();
}

}  // namespace kiln::trt
