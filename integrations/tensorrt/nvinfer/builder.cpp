#include <memory>
#include <vector>

#include "tensorrt/nvinfer/config.h"
#include "tensorrt/nvinfer/engine.h"
#include "tensorrt/nvinfer/network.h"
#include "tensorrt/nvinfer/plugin_registry.h"

namespace kiln::nvinfer {
namespace {

trt::CudaEngine built_engine(INetworkDefinition& network, IBuilderConfig& config) {
  return trt::CudaEngine::build(static_cast<Network&>(network).description(),
                                static_cast<BuilderConfig&>(config).description());
}

class Builder final : public IBuilder {
 public:
  Builder(ILogger& logger, int release) : logger_(logger), release_(release) {}

  INetworkDefinition* createNetworkV2(NetworkDefinitionCreationFlags flags) noexcept override {
    return or_null(logger_, "IBuilder::createNetworkV2", [&] { return new Network(logger_, release_, flags); });
  }
  IBuilderConfig* createBuilderConfig() noexcept override {
    return or_null(logger_, "IBuilder::createBuilderConfig", [&] { return new BuilderConfig(logger_); });
  }
  IOptimizationProfile* createOptimizationProfile() noexcept override {
    return or_null(logger_, "IBuilder::createOptimizationProfile",
                   [&] { return profiles_.emplace_back(std::make_shared<Profile>(logger_)).get(); });
  }

  ICudaEngine* buildEngineWithConfig(INetworkDefinition& network, IBuilderConfig& config) noexcept override {
    return or_null(logger_, "IBuilder::buildEngineWithConfig",
                   [&] { return make_engine(logger_, built_engine(network, config)); });
  }
  IHostMemory* buildSerializedNetwork(INetworkDefinition& network, IBuilderConfig& config) noexcept override {
    return or_null(logger_, "IBuilder::buildSerializedNetwork",
                   [&] { return host_memory(built_engine(network, config).engine().serialize()); });
  }
  ICudaEngine* buildCudaEngine(INetworkDefinition& network) noexcept override {
    BuilderConfig config(logger_);
    if (getFp16Mode()) config.setFlag(BuilderFlag::kFP16);
    if (getInt8Mode()) config.setFlag(BuilderFlag::kINT8);
    config.setInt8Calibrator(getInt8Calibrator());
    return buildEngineWithConfig(network, config);
  }

  ILogger* getLogger() const noexcept override { return &logger_; }
  IPluginRegistry& getPluginRegistry() noexcept override { return registry_; }

 private:
  ILogger& logger_;
  int release_;
  PluginRegistry registry_{&logger_};
  std::vector<std::shared_ptr<Profile>> profiles_;
};

}  // namespace
}  // namespace kiln::nvinfer

nvinfer1::IBuilder* nvinfer1::detail::createKilnBuilder(ILogger& logger, int32_t release) noexcept {
  return kiln::nvinfer::or_null(logger, "createInferBuilder", [&] {
    kiln::nvinfer::route_messages();
    return new kiln::nvinfer::Builder(logger, release);
  });
}
