#include "tensorrt/nvinfer/network.h"

#include <algorithm>
#include <cmath>

namespace kiln::nvinfer {

void NetworkTensor::setName(const char* name) noexcept {
  succeeds(network_.logger(), "ITensor::setName", [&] { port_.name = required_name(name); });
}

void NetworkTensor::setType(nvinfer1::DataType type) noexcept {
  succeeds(network_.logger(), "ITensor::setType", [&] { port_.type = trt::type_of_code(static_cast<int>(type)); });
}

nvinfer1::DataType NetworkTensor::getType() const noexcept {
  return static_cast<nvinfer1::DataType>(guarded(network_.logger(), "ITensor::getType", 0, [&] {
    return trt::type_code(port_.type ? *port_.type : network_.facts(port_.tensor).type);
  }));
}

bool NetworkTensor::isNetworkInput() const noexcept { return std::ranges::count(network_.inputs_, this) > 0; }

bool NetworkTensor::isNetworkOutput() const noexcept { return std::ranges::count(network_.outputs_, this) > 0; }

bool NetworkTensor::setDynamicRange(float min, float max) noexcept {
  return succeeds(network_.logger(), "ITensor::setDynamicRange", [&] {
    if (!std::isfinite(min) || !std::isfinite(max) || min > max) {
      throw Error("the range of \"" + port_.name + "\" must be finite, and in rising order");
    }
    range_ = {min, max};
  });
}

void NetworkTensor::setDimensions64(const Dims64& dims) noexcept {
  succeeds(network_.logger(), "ITensor::setDimensions", [&] {
    if (!isNetworkInput()) throw Error("\"" + port_.name + "\" is no input");
    port_.shape = shape_of(dims);
  });
}

Dims64 NetworkTensor::getDimensions64() const noexcept {
  return guarded(network_.logger(), "ITensor::getDimensions", no_dims, [&] {
    const std::optional<Shape> shape = network_.facts(port_.tensor).shape;
    return shape ? dims_of(*shape) : no_dims;
  });
}

trt::Port NetworkTensor::port() const {
  trt::Port port = port_;
  port.formats = getAllowedFormats();
  return port;
}

NetworkLayer::NetworkLayer(Network& network, const trt::Layer& layer)
    : logger_(network.logger()), key_(layer.name), name_(layer.name), type_(static_cast<LayerType>(layer.type)) {
  for (const std::string& name : layer.inputs) inputs_.push_back(name.empty() ? nullptr : network.tensor(name));
  for (const std::string& name : layer.outputs) outputs_.push_back(network.tensor(name));
}

void NetworkLayer::setName(const char* name) noexcept {
  succeeds(logger_, "ILayer::setName", [&] { name_ = required_name(name); });
}

void Network::setName(const char* name) noexcept {
  succeeds(logger_, "INetworkDefinition::setName", [&] { name_ = required_name(name); });
}

ILayer* Network::getLayer(int32_t index) const noexcept {
  return index >= 0 && index < getNbLayers() ? &layers_[index] : nullptr;
}

void Network::markOutput(ITensor& tensor) noexcept {
  succeeds(logger_, "INetworkDefinition::markOutput", [&] {
    auto& own = static_cast<NetworkTensor&>(tensor);
    const auto found = tensors_.find(own.port().tensor);
    if (found == tensors_.end() || &found->second != &own) throw Error("the tensor is of another network");
    if (!own.isNetworkOutput()) outputs_.push_back(&own);
  });
}

void Network::adopt(const trt::Model& model) {
  if (model_) throw Error("Kiln does not parse two models into one network", "create a network for each");
  model_ = model;
  for (const std::string& name : model.inputs()) inputs_.push_back(tensor(name));
  for (const trt::Layer& layer : model.layers()) layers_.emplace_back(*this, layer);
  for (const std::string& name : model.outputs()) markOutput(*tensor(name));
}

NetworkTensor* Network::tensor(const std::string& key) { return &tensors_.try_emplace(key, *this, key).first->second; }

trt::TensorFacts Network::facts(const std::string& key) const {
  std::map<std::string, Shape> shapes;
  for (const NetworkTensor* input : inputs_) {
    if (const trt::Port port = input->port(); port.shape) shapes[port.tensor] = *port.shape;
  }
  return model_.value().facts(key, shapes);
}

trt::Network Network::description() const {
  trt::Network network{.model = model_, .flags = flags_};
  for (const NetworkTensor* input : inputs_) network.inputs.push_back(input->port());
  for (const NetworkTensor* output : outputs_) network.outputs.push_back(output->port());
  for (const auto& [key, tensor] : tensors_) {
    if (!tensor.dynamicRangeIsSet()) continue;
    network.ranges[key] = std::max(std::abs(tensor.getDynamicRangeMin()), std::abs(tensor.getDynamicRangeMax()));
  }
  for (const NetworkLayer& layer : layers_) {
    if (layer.precisionIsSet())
      network.precisions[layer.key()] = trt::type_of_code(static_cast<int>(layer.getPrecision()));
  }
  return network;
}

}  // namespace kiln::nvinfer
