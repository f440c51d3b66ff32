#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tensorrt/nvinfer/boundary.h"

namespace kiln::nvinfer {

class Network;

class NetworkTensor final : public ITensor {
 public:
  NetworkTensor(Network& network, const std::string& key) : network_(network), port_{key, key} {}

  void setName(const char* name) noexcept override;
  const char* getName() const noexcept override { return port_.name.c_str(); }
  void setType(nvinfer1::DataType type) noexcept override;
  nvinfer1::DataType getType() const noexcept override;
  bool isNetworkInput() const noexcept override;
  bool isNetworkOutput() const noexcept override;
  bool setDynamicRange(float min, float max) noexcept override;
  bool dynamicRangeIsSet() const noexcept override { return range_.has_value(); }
  void resetDynamicRange() noexcept override { range_.reset(); }
  float getDynamicRangeMin() const noexcept override { return range_ ? range_->first : 0; }
  float getDynamicRangeMax() const noexcept override { return range_ ? range_->second : 0; }

  trt::Port port() const;

 private:
  void setDimensions64(const Dims64& dims) noexcept override;
  Dims64 getDimensions64() const noexcept override;

  Network& network_;
  trt::Port port_;
  std::optional<std::pair<float, float>> range_;
};

class NetworkLayer final : public ILayer {
 public:
  NetworkLayer(Network& network, const trt::Layer& layer);

  LayerType getType() const noexcept override { return type_; }
  void setName(const char* name) noexcept override;
  const char* getName() const noexcept override { return name_.c_str(); }
  int32_t getNbInputs() const noexcept override { return static_cast<int32_t>(inputs_.size()); }
  ITensor* getInput(int32_t index) const noexcept override { return item_at(inputs_, index); }
  int32_t getNbOutputs() const noexcept override { return static_cast<int32_t>(outputs_.size()); }
  ITensor* getOutput(int32_t index) const noexcept override { return item_at(outputs_, index); }

  /// Its name in the ONNX graph, whatever the program calls it.
  const std::string& key() const { return key_; }

 private:
  ILogger& logger_;
  std::string key_, name_;
  LayerType type_;
  std::vector<NetworkTensor*> inputs_, outputs_;
};

/// A parsed ONNX model, and the program's changes to it.
class Network final : public INetworkDefinition {
 public:
  Network(ILogger& logger, int release, NetworkDefinitionCreationFlags flags)
      : logger_(logger), release_(release), flags_(flags) {}

  void setName(const char* name) noexcept override;
  const char* getName() const noexcept override { return name_.c_str(); }
  NetworkDefinitionCreationFlags getFlags() const noexcept override { return flags_; }
  int32_t getNbInputs() const noexcept override { return static_cast<int32_t>(inputs_.size()); }
  ITensor* getInput(int32_t index) const noexcept override { return item_at(inputs_, index); }
  int32_t getNbOutputs() const noexcept override { return static_cast<int32_t>(outputs_.size()); }
  ITensor* getOutput(int32_t index) const noexcept override { return item_at(outputs_, index); }
  int32_t getNbLayers() const noexcept override { return static_cast<int32_t>(layers_.size()); }
  ILayer* getLayer(int32_t index) const noexcept override;
  void markOutput(ITensor& tensor) noexcept override;
  void unmarkOutput(ITensor& tensor) noexcept override { std::erase(outputs_, &tensor); }

  ILogger& logger() const { return logger_; }
  int release() const { return release_; }
  /// Throws Error for a second model.
  void adopt(const trt::Model& model);
  NetworkTensor* tensor(const std::string& key);
  trt::TensorFacts facts(const std::string& key) const;
  trt::Network description() const;

 private:
  friend class NetworkTensor;

  ILogger& logger_;
  int release_;
  NetworkDefinitionCreationFlags flags_;
  std::string name_ = "Unnamed Network 0";
  std::optional<trt::Model> model_;
  std::map<std::string, NetworkTensor> tensors_;
  mutable std::deque<NetworkLayer> layers_;
  std::vector<NetworkTensor*> inputs_, outputs_;
};

}  // namespace kiln::nvinfer
