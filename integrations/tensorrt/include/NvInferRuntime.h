#ifndef KILN_NV_INFER_RUNTIME_H
#define KILN_NV_INFER_RUNTIME_H

// Loading and running engines: by binding index as before TensorRT 10, and by name as from 8.5 on. A call that fails
// tells the logger, and gives null, false, -1, or Dims with -1 dimensions.

#include "NvInferRuntimeCommon.h"

namespace nvinfer1 {

enum class OptProfileSelector : int32_t { kMIN, kOPT, kMAX };
enum class DeviceType : int32_t { kGPU, kDLA };
enum class ExecutionContextAllocationStrategy : int32_t { kSTATIC, kON_PROFILE_CHANGE, kUSER_MANAGED };
enum class LayerInformationFormat : int32_t { kONELINE, kJSON };
enum class ProfilingVerbosity : int32_t {
  kLAYER_NAMES_ONLY,
  kNONE,
  kDETAILED,
  kDEFAULT = kLAYER_NAMES_ONLY,
  kVERBOSE = kDETAILED
};

template <>
constexpr int32_t EnumMax<OptProfileSelector>() noexcept {
  return 3;
}

class ICudaEngine;
class IPluginFactory;

class IHostMemory : public detail::Owned {
 public:
  virtual void* data() const noexcept = 0;
  virtual std::size_t size() const noexcept = 0;
  virtual DataType type() const noexcept { return DataType::kINT8; }
};

class IStreamReader {
 public:
  /// Gives 0 at the end, and less than that for a failure.
  virtual int64_t read(void* destination, int64_t nbBytes) = 0;
  virtual ~IStreamReader() = default;
};

class IProfiler {
 public:
  virtual void reportLayerTime(const char* layerName, float ms) = 0;
  virtual ~IProfiler() = default;
};

class IOutputAllocator {
 public:
  virtual void* reallocateOutput(const char* /*tensorName*/, void* /*currentMemory*/, uint64_t /*size*/,
                                 uint64_t /*alignment*/) {
    return nullptr;
  }
  virtual void* reallocateOutputAsync(const char* tensorName, void* currentMemory, uint64_t size, uint64_t alignment,
                                      cudaStream_t /*stream*/) {
    return reallocateOutput(tensorName, currentMemory, size, alignment);
  }
  virtual void notifyShape(const char* tensorName, const Dims& dims) = 0;
  virtual ~IOutputAllocator() = default;

  /// What the library calls. It is compiled into the program, with that one's Dims.
  virtual void notifyShape64(const char* tensorName, const Dims64& dims) {
    notifyShape(tensorName, detail::converted<Dims>(dims));
  }
};

class IExecutionContext : public detail::Owned {
 public:
  virtual const ICudaEngine& getEngine() const noexcept = 0;
  virtual void setName(const char* name) noexcept = 0;
  virtual const char* getName() const noexcept = 0;

  virtual bool setOptimizationProfile(int32_t profileIndex) noexcept = 0;
  bool setOptimizationProfileAsync(int32_t profileIndex, cudaStream_t /*stream*/) noexcept {
    return setOptimizationProfile(profileIndex);
  }
  virtual int32_t getOptimizationProfile() const noexcept = 0;
  virtual bool allInputDimensionsSpecified() const noexcept = 0;
  bool allInputShapesSpecified() const noexcept { return true; }

  // By index. The batch is the first size of each shape, so `batchSize` has no effect.
  bool setBindingDimensions(int32_t bindingIndex, const Dims& dimensions) noexcept {
    return setBindingDimensions64(bindingIndex, detail::converted<Dims64>(dimensions));
  }
  Dims getBindingDimensions(int32_t bindingIndex) const noexcept {
    return detail::converted<Dims>(getBindingDimensions64(bindingIndex));
  }
  Dims getStrides(int32_t bindingIndex) const noexcept { return detail::converted<Dims>(getStrides64(bindingIndex)); }
  virtual bool executeV2(void* const* bindings) noexcept = 0;
  virtual bool enqueueV2(void* const* bindings, cudaStream_t stream, cudaEvent_t* inputConsumed) noexcept = 0;
  bool execute(int32_t /*batchSize*/, void* const* bindings) noexcept { return executeV2(bindings); }
  bool enqueue(int32_t /*batchSize*/, void* const* bindings, cudaStream_t stream, cudaEvent_t* inputConsumed) noexcept {
    return enqueueV2(bindings, stream, inputConsumed);
  }

  // By name.
  bool setInputShape(const char* tensorName, const Dims& dims) noexcept {
    return setInputShape64(tensorName, detail::converted<Dims64>(dims));
  }
  Dims getTensorShape(const char* tensorName) const noexcept {
    return detail::converted<Dims>(getTensorShape64(tensorName));
  }
  Dims getTensorStrides(const char* tensorName) const noexcept {
    return detail::converted<Dims>(getTensorStrides64(tensorName));
  }
  virtual int32_t inferShapes(int32_t nbMaxNames, const char** tensorNames) noexcept = 0;
  virtual int64_t getMaxOutputSize(const char* tensorName) const noexcept = 0;
  virtual bool setTensorAddress(const char* tensorName, void* data) noexcept = 0;
  virtual const void* getTensorAddress(const char* tensorName) const noexcept = 0;
  bool setInputTensorAddress(const char* tensorName, const void* data) noexcept {
    return setTensorAddress(tensorName, const_cast<void*>(data));
  }
  bool setOutputTensorAddress(const char* tensorName, void* data) noexcept {
    return setTensorAddress(tensorName, data);
  }
  void* getOutputTensorAddress(const char* tensorName) const noexcept {
    return const_cast<void*>(getTensorAddress(tensorName));
  }
  virtual bool setOutputAllocator(const char* tensorName, IOutputAllocator* outputAllocator) noexcept = 0;
  virtual IOutputAllocator* getOutputAllocator(const char* tensorName) const noexcept = 0;
  bool setInputConsumedEvent(cudaEvent_t value) noexcept {
    input_consumed_ = value;
    return true;
  }
  cudaEvent_t getInputConsumedEvent() const noexcept { return input_consumed_; }
  virtual bool enqueueV3(cudaStream_t stream) noexcept = 0;

  void setProfiler(IProfiler* value) noexcept { profiler_ = value; }
  IProfiler* getProfiler() const noexcept { return profiler_; }
  void setEnqueueEmitsProfile(bool value) noexcept { emits_profile_ = value; }
  bool getEnqueueEmitsProfile() const noexcept { return emits_profile_; }
  virtual bool reportToProfiler() const noexcept = 0;

  // These have no effect: a context has memory of its own, and one CUDA graph.
  void setDeviceMemory(void* /*memory*/) noexcept {}
  void setDeviceMemoryV2(void* /*memory*/, int64_t /*size*/) noexcept {}
  virtual std::size_t updateDeviceMemorySizeForShapes() noexcept = 0;
  void setAuxStreams(cudaStream_t* /*auxStreams*/, int32_t /*nbStreams*/) noexcept {}
  void setDebugSync(bool /*sync*/) noexcept {}
  void setPersistentCacheLimit(std::size_t /*size*/) noexcept {}
  bool setNvtxVerbosity(ProfilingVerbosity /*verbosity*/) noexcept { return true; }

 protected:
  virtual bool setBindingDimensions64(int32_t binding, const Dims64& dims) noexcept = 0;
  virtual Dims64 getBindingDimensions64(int32_t binding) const noexcept = 0;
  virtual Dims64 getStrides64(int32_t binding) const noexcept = 0;
  virtual bool setInputShape64(const char* name, const Dims64& dims) noexcept = 0;
  virtual Dims64 getTensorShape64(const char* name) const noexcept = 0;
  virtual Dims64 getTensorStrides64(const char* name) const noexcept = 0;

 private:
  cudaEvent_t input_consumed_ = nullptr;
  IProfiler* profiler_ = nullptr;
  bool emits_profile_ = true;
};

class IEngineInspector : public detail::Owned {
 public:
  bool setExecutionContext(const IExecutionContext* value) noexcept {
    context_ = value;
    return true;
  }
  const IExecutionContext* getExecutionContext() const noexcept { return context_; }
  /// The text is valid until the next call.
  virtual const char* getLayerInformation(int32_t layerIndex, LayerInformationFormat format) const noexcept = 0;
  virtual const char* getEngineInformation(LayerInformationFormat format) const noexcept = 0;

 private:
  const IExecutionContext* context_ = nullptr;
};

namespace detail {

/// What an engine tells of an input or output. The defaults stand for one that it lacks.
struct TensorFacts {
  const char* name = nullptr;
  TensorIOMode mode = TensorIOMode::kNONE;
  DataType type = DataType::kFLOAT;
  Dims64 shape{-1, {}};
  TensorFormat format = TensorFormat::kLINEAR;
  const char* format_description = "";
  int32_t vectorized_axis = -1, components = -1, component_bytes = 0;
};

}  // namespace detail

class ICudaEngine : public detail::Owned {
 public:
  virtual IHostMemory* serialize() const noexcept = 0;
  virtual IExecutionContext* createExecutionContext() noexcept = 0;
  IExecutionContext* createExecutionContext(ExecutionContextAllocationStrategy /*strategy*/) noexcept {
    return createExecutionContext();
  }
  IExecutionContext* createExecutionContextWithoutDeviceMemory() noexcept { return createExecutionContext(); }
  virtual IEngineInspector* createEngineInspector() const noexcept = 0;

  const char* getName() const noexcept { return "Unnamed Network 0"; }
  virtual int32_t getNbLayers() const noexcept = 0;
  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;
  virtual std::size_t getDeviceMemorySize() const noexcept = 0;
  int64_t getDeviceMemorySizeV2() const noexcept { return static_cast<int64_t>(getDeviceMemorySize()); }
  std::size_t getDeviceMemorySizeForProfile(int32_t /*profileIndex*/) const noexcept { return getDeviceMemorySize(); }
  int64_t getDeviceMemorySizeForProfileV2(int32_t /*profileIndex*/) const noexcept { return getDeviceMemorySizeV2(); }
  std::size_t getWorkspaceSize() const noexcept { return 0; }
  int32_t getMaxBatchSize() const noexcept { return 1; }
  bool hasImplicitBatchDimension() const noexcept { return false; }
  bool isRefittable() const noexcept { return false; }
  int32_t getNbAuxStreams() const noexcept { return 0; }
  ProfilingVerbosity getProfilingVerbosity() const noexcept { return ProfilingVerbosity::kDETAILED; }

  // By index.
  virtual int32_t getNbBindings() const noexcept = 0;
  virtual int32_t getBindingIndex(const char* name) const noexcept = 0;
  const char* getBindingName(int32_t index) const noexcept { return bindingFacts(index).name; }
  bool bindingIsInput(int32_t index) const noexcept { return bindingFacts(index).mode == TensorIOMode::kINPUT; }
  Dims getBindingDimensions(int32_t index) const noexcept { return detail::converted<Dims>(bindingFacts(index).shape); }
  DataType getBindingDataType(int32_t index) const noexcept { return bindingFacts(index).type; }
  TensorFormat getBindingFormat(int32_t index) const noexcept { return bindingFacts(index).format; }
  const char* getBindingFormatDesc(int32_t index) const noexcept { return bindingFacts(index).format_description; }
  int32_t getBindingVectorizedDim(int32_t index) const noexcept { return bindingFacts(index).vectorized_axis; }
  int32_t getBindingComponentsPerElement(int32_t index) const noexcept { return bindingFacts(index).components; }
  int32_t getBindingBytesPerComponent(int32_t index) const noexcept { return bindingFacts(index).component_bytes; }
  TensorLocation getLocation(int32_t /*index*/) const noexcept { return TensorLocation::kDEVICE; }
  bool isShapeBinding(int32_t /*index*/) const noexcept { return false; }
  bool isExecutionBinding(int32_t /*index*/) const noexcept { return true; }
  Dims getProfileDimensions(int32_t index, int32_t profileIndex, OptProfileSelector select) const noexcept {
    return detail::converted<Dims>(getProfileDimensions64(index, profileIndex, select));
  }

  // By name.
  virtual int32_t getNbIOTensors() const noexcept = 0;
  virtual const char* getIOTensorName(int32_t index) const noexcept = 0;
  TensorIOMode getTensorIOMode(const char* name) const noexcept { return tensorFacts(name).mode; }
  Dims getTensorShape(const char* name) const noexcept { return detail::converted<Dims>(tensorFacts(name).shape); }
  DataType getTensorDataType(const char* name) const noexcept { return tensorFacts(name).type; }
  TensorFormat getTensorFormat(const char* name, int32_t /*profileIndex*/ = 0) const noexcept {
    return tensorFacts(name).format;
  }
  const char* getTensorFormatDesc(const char* name, int32_t /*profileIndex*/ = 0) const noexcept {
    return tensorFacts(name).format_description;
  }
  int32_t getTensorVectorizedDim(const char* name, int32_t /*profileIndex*/ = 0) const noexcept {
    return tensorFacts(name).vectorized_axis;
  }
  int32_t getTensorComponentsPerElement(const char* name, int32_t /*profileIndex*/ = 0) const noexcept {
    return tensorFacts(name).components;
  }
  int32_t getTensorBytesPerComponent(const char* name, int32_t /*profileIndex*/ = 0) const noexcept {
    return tensorFacts(name).component_bytes;
  }
  TensorLocation getTensorLocation(const char* /*name*/) const noexcept { return TensorLocation::kDEVICE; }
  bool isShapeInferenceIO(const char* /*name*/) const noexcept { return false; }
  Dims getProfileShape(const char* name, int32_t profileIndex, OptProfileSelector select) const noexcept {
    return detail::converted<Dims>(getProfileShape64(name, profileIndex, select));
  }

 protected:
  virtual detail::TensorFacts bindingFacts(int32_t binding) const noexcept = 0;
  virtual detail::TensorFacts tensorFacts(const char* name) const noexcept = 0;
  virtual Dims64 getProfileDimensions64(int32_t binding, int32_t profile, OptProfileSelector select) const noexcept = 0;
  virtual Dims64 getProfileShape64(const char* name, int32_t profile, OptProfileSelector select) const noexcept = 0;
};

class IRuntime : public detail::Owned {
 public:
  virtual ICudaEngine* deserializeCudaEngine(const void* blob, std::size_t size) noexcept = 0;
  ICudaEngine* deserializeCudaEngine(const void* blob, std::size_t size, IPluginFactory* /*pluginFactory*/) noexcept {
    return deserializeCudaEngine(blob, size);
  }
  virtual ICudaEngine* deserializeCudaEngine(IStreamReader& streamReader) noexcept = 0;
  virtual ILogger* getLogger() const noexcept = 0;
  virtual IPluginRegistry& getPluginRegistry() noexcept = 0;

  // These have no effect.
  int32_t getNbDLACores() const noexcept { return 0; }
  void setDLACore(int32_t /*dlaCore*/) noexcept {}
  int32_t getDLACore() const noexcept { return -1; }
  bool setMaxThreads(int32_t /*maxThreads*/) noexcept { return true; }
  void setEngineHostCodeAllowed(bool /*allowed*/) noexcept {}
  void setTemporaryDirectory(const char* /*path*/) noexcept {}
};

namespace detail {
TENSORRTAPI IRuntime* createKilnRuntime(ILogger& logger, int32_t release) noexcept;
}  // namespace detail

static inline IRuntime* createInferRuntime(ILogger& logger) noexcept {
  return detail::createKilnRuntime(logger, NV_TENSORRT_MAJOR);
}

}  // namespace nvinfer1

#endif
