#include <nlohmann/json.hpp>

#include "base/error.h"
#include "kiln/tensorrt.h"

namespace kiln::trt {
namespace {

using InspectorJson = nlohmann::ordered_json;

std::vector<LayerInfo> inspected_layers(const CudaEngine& engine, ExecutionContext* context) {
  return context != nullptr ? context->layers() : engine.engine().layers();
}

InspectorJson json_of_layer(const LayerInfo& layer) {
  return {{"Name", layer.name}, {"LayerType", layer.op}, {"Precision", layer.precision}, {"TacticName", layer.tactic}};
}

std::string line_of_layer(const LayerInfo& layer) {
  return fmt::format("Name: {}, LayerType: {}, Precision: {}, TacticName: {}\n", layer.name, layer.op, layer.precision,
                     layer.tactic);
}

/// Names from a file need not be UTF-8.
std::string text_of_json(const InspectorJson& json) {
  return json.dump(-1, ' ', false, InspectorJson::error_handler_t::replace) + "\n";
}

}  // namespace

std::string engine_information(const CudaEngine& engine, ExecutionContext* context, bool as_json) {
  InspectorJson layers = InspectorJson::array();
  std::string lines;
  for (const LayerInfo& layer : inspected_layers(engine, context)) {
    layers.push_back(json_of_layer(layer));
    lines += line_of_layer(layer);
  }
  return as_json ? text_of_json({{"Layers", layers}, {"Bindings", engine.binding_names()}}) : lines;
}

std::string layer_information(const CudaEngine& engine, ExecutionContext* context, int layer, bool as_json) {
  const std::vector<LayerInfo> layers = inspected_layers(engine, context);
  if (layer < 0 || layer >= std::ssize(layers)) fail("there is no layer {}: the engine has {}", layer, layers.size());
  return as_json ? text_of_json(json_of_layer(layers[layer])) : line_of_layer(layers[layer]);
}

}  // namespace kiln::trt
