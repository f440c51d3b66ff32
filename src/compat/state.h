#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "cuda/runtime/device.h"
#include "edit/model_index.h"
#include "engine/recipe.h"
#include "kiln/tensorrt.h"

namespace kiln::trt {

struct ModelState {
  onnx::Model proto;
  std::optional<std::filesystem::path> folder;
  int release = 0;

  /// With those shapes declared for the inputs. The last one is kept, since scripts ask for tensor after tensor.
  const edit::ModelIndex& index_at(const std::map<std::string, Shape>& input_shapes);

  std::mutex mutex;  ///< guards the index
  std::map<std::string, Shape> indexed_shapes;
  std::unique_ptr<edit::ModelIndex> index;
};

struct CudaEngineState {
  cuda::Owned caller_context;  ///< first, so that it outlives the engine's memory
  Engine engine;
  const cuda::Device* gpu = nullptr;  ///< null on the CPU
  std::vector<IoTensor> tensors;
  std::vector<PortLayout> layouts;  ///< one for each tensor
  std::vector<Profile> profiles;    ///< with the shapes as the model has them
  std::vector<std::string> binding_names;
};

/// Never "auto": the caller's addresses are the GPU's if there is one, so the CPU cannot stand in for it.
std::string callers_device();

/// The engine for a network. Its inputs and outputs have the types and formats that the caller set.
Engine build_network(const Network& network, const Config& config);

}  // namespace kiln::trt
