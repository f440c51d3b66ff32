#include "tensorrt/nvinfer/engine.h"

#include <algorithm>
#include <string>
#include <utility>

#include "tensorrt/nvinfer/context.h"

namespace kiln::nvinfer {
namespace {

using nvinfer1::detail::TensorFacts;

class Inspector final : public IEngineInspector {
 public:
  Inspector(ILogger& logger, trt::CudaEngine engine) : logger_(logger), engine_(std::move(engine)) {}

  const char* getLayerInformation(int32_t layer, LayerInformationFormat format) const noexcept override {
    return or_null(logger_, "IEngineInspector::getLayerInformation", [&] {
      text_ = trt::layer_information(engine_, context(), layer, format == LayerInformationFormat::kJSON);
      return text_.c_str();
    });
  }
  const char* getEngineInformation(LayerInformationFormat format) const noexcept override {
    return or_null(logger_, "IEngineInspector::getEngineInformation", [&] {
      text_ = trt::engine_information(engine_, context(), format == LayerInformationFormat::kJSON);
      return text_.c_str();
    });
  }

 private:
  trt::ExecutionContext* context() const {
    return getExecutionContext() != nullptr ? &inner_context(*getExecutionContext()) : nullptr;
  }

  ILogger& logger_;
  trt::CudaEngine engine_;
  mutable std::string text_;
};

class CudaEngine final : public ICudaEngine {
 public:
  CudaEngine(ILogger& logger, trt::CudaEngine engine) : logger_(logger), engine_(std::move(engine)) {}

  IHostMemory* serialize() const noexcept override {
    return or_null(logger_, "ICudaEngine::serialize", [&] { return host_memory(engine_.engine().serialize()); });
  }
  IExecutionContext* createExecutionContext() noexcept override {
    return or_null(logger_, "ICudaEngine::createExecutionContext",
                   [&] { return make_context(logger_, *this, engine_); });
  }
  IEngineInspector* createEngineInspector() const noexcept override {
    return or_null(logger_, "ICudaEngine::createEngineInspector", [&] { return new Inspector(logger_, engine_); });
  }

  int32_t getNbLayers() const noexcept override {
    return guarded(logger_, "ICudaEngine::getNbLayers", 0,
                   [&] { return static_cast<int32_t>(engine_.engine().layers().size()); });
  }
  int32_t getNbOptimizationProfiles() const noexcept override { return engine_.profile_count(); }
  size_t getDeviceMemorySize() const noexcept override {
    return guarded<size_t>(logger_, "ICudaEngine::getDeviceMemorySize", 0,
                           [&] { return engine_.engine().memory().arena; });
  }

  int32_t getNbBindings() const noexcept override { return static_cast<int32_t>(engine_.binding_names().size()); }
  /// Programs try names with it, so a miss is no error.
  int32_t getBindingIndex(const char* name) const noexcept override {
    const std::vector<std::string>& names = engine_.binding_names();
    const auto found = name != nullptr ? std::ranges::find(names, name) : names.end();
    return found != names.end() ? static_cast<int32_t>(found - names.begin()) : -1;
  }
  int32_t getNbIOTensors() const noexcept override { return static_cast<int32_t>(engine_.tensors().size()); }
  const char* getIOTensorName(int32_t index) const noexcept override {
    return or_null(logger_, "ICudaEngine::getIOTensorName", [&] {
      if (index < 0 || index >= getNbIOTensors()) throw Error("the engine has no tensor " + std::to_string(index));
      return engine_.tensors()[index].name.c_str();
    });
  }

 private:
  TensorFacts facts_of(size_t index) const {
    const trt::IoTensor& tensor = engine_.tensors()[index];
    return {tensor.name.c_str(),
            tensor.is_input ? TensorIOMode::kINPUT : TensorIOMode::kOUTPUT,
            static_cast<nvinfer1::DataType>(trt::type_code(tensor.type)),
            dims_of(tensor.shape),
            static_cast<TensorFormat>(tensor.format),
            tensor.format_description.c_str(),
            tensor.vectorized_axis,
            tensor.components,
            static_cast<int32_t>(size_of(tensor.type))};
  }
  TensorFacts bindingFacts(int32_t binding) const noexcept override {
    return guarded(logger_, "ICudaEngine", TensorFacts(), [&] {
      TensorFacts facts = facts_of(engine_.tensor_of_binding(binding));
      facts.name = engine_.binding_names()[binding].c_str();
      return facts;
    });
  }
  TensorFacts tensorFacts(const char* name) const noexcept override {
    return guarded(logger_, "ICudaEngine", TensorFacts(),
                   [&] { return facts_of(engine_.index_of(required_name(name))); });
  }

  Dims64 profile_dims(size_t input, int32_t profile, OptProfileSelector select) const {
    ShapeRange range = engine_.profile_shapes(input, profile);
    return dims_of(bound_of(range, select));
  }
  Dims64 getProfileDimensions64(int32_t binding, int32_t profile, OptProfileSelector select) const noexcept override {
    return guarded(logger_, "ICudaEngine::getProfileDimensions", no_dims,
                   [&] { return profile_dims(engine_.tensor_of_binding(binding), profile, select); });
  }
  Dims64 getProfileShape64(const char* name, int32_t profile, OptProfileSelector select) const noexcept override {
    return guarded(logger_, "ICudaEngine::getProfileShape", no_dims,
                   [&] { return profile_dims(engine_.index_of(required_name(name)), profile, select); });
  }

  ILogger& logger_;
  trt::CudaEngine engine_;
};

}  // namespace

ICudaEngine* make_engine(ILogger& logger, const trt::CudaEngine& engine) { return new CudaEngine(logger, engine); }

}  // namespace kiln::nvinfer
