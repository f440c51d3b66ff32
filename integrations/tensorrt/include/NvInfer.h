#ifndef KILN_NV_INFER_H
#define KILN_NV_INFER_H

// Building engines from ONNX models. A network cannot be made layer by layer: those calls do not compile.

#include "NvInferRuntime.h"

namespace nvinfer1 {

// clang-format off
enum class LayerType : int32_t {
  kCONVOLUTION, kFULLY_CONNECTED, kACTIVATION, kPOOLING, kLRN, kSCALE, kSOFTMAX, kDECONVOLUTION, kCONCATENATION,
  kELEMENTWISE, kPLUGIN, kUNARY, kPADDING, kSHUFFLE, kREDUCE, kTOPK, kGATHER, kMATRIX_MULTIPLY, kRAGGED_SOFTMAX,
  kCONSTANT, kRNN_V2, kIDENTITY, kPLUGIN_V2, kSLICE, kSHAPE, kPARAMETRIC_RELU, kRESIZE, kTRIP_LIMIT, kRECURRENCE,
  kITERATOR, kLOOP_OUTPUT, kSELECT, kFILL, kQUANTIZE, kDEQUANTIZE, kCONDITION, kCONDITIONAL_INPUT,
  kCONDITIONAL_OUTPUT, kSCATTER, kEINSUM, kASSERTION, kONE_HOT, kNON_ZERO, kGRID_SAMPLE, kNMS, kREVERSE_SEQUENCE,
  kNORMALIZATION, kCAST, kPLUGIN_V3, kSQUEEZE, kUNSQUEEZE, kCUMULATIVE
};

enum class BuilderFlag : int32_t {
  kFP16, kINT8, kDEBUG, kGPU_FALLBACK, kSTRICT_TYPES, kREFIT, kDISABLE_TIMING_CACHE, kTF32, kSPARSE_WEIGHTS,
  kSAFETY_SCOPE, kOBEY_PRECISION_CONSTRAINTS, kPREFER_PRECISION_CONSTRAINTS, kDIRECT_IO, kREJECT_EMPTY_ALGORITHMS,
  kENABLE_TACTIC_HEURISTIC, kVERSION_COMPATIBLE, kEXCLUDE_LEAN_RUNTIME, kFP8, kERROR_ON_TIMING_CACHE_MISS, kBF16,
  kDISABLE_COMPILATION_CACHE, kSTRIP_PLAN, kREFIT_IDENTICAL, kWEIGHT_STREAMING, kINT4, kMONITOR_MEMORY
};
// clang-format on
using BuilderFlags = uint32_t;

enum class NetworkDefinitionCreationFlag : int32_t { kEXPLICIT_BATCH, kEXPLICIT_PRECISION, kSTRONGLY_TYPED };
using NetworkDefinitionCreationFlags = uint32_t;
enum class MemoryPoolType : int32_t {
  kWORKSPACE,
  kDLA_MANAGED_SRAM,
  kDLA_LOCAL_DRAM,
  kDLA_GLOBAL_DRAM,
  kTACTIC_DRAM,
  kTACTIC_SHARED_MEMORY
};
enum class TacticSource : int32_t { kCUBLAS, kCUBLAS_LT, kCUDNN, kEDGE_MASK_CONVOLUTIONS, kJIT_CONVOLUTIONS };
using TacticSources = uint32_t;
enum class PreviewFeature : int32_t {
  kFASTER_DYNAMIC_SHAPES_0805,
  kDISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805,
  kPROFILE_SHARING_0806
};
enum class HardwareCompatibilityLevel : int32_t { kNONE, kAMPERE_PLUS, kSAME_COMPUTE_CAPABILITY };
enum class QuantizationFlag : int32_t { kCALIBRATE_BEFORE_FUSION };
enum class CalibrationAlgoType : int32_t {
  kLEGACY_CALIBRATION,
  kENTROPY_CALIBRATION,
  kENTROPY_CALIBRATION_2,
  kMINMAX_CALIBRATION
};

/// Each kind gets Kiln's best method. A batch has the calibration profile's opt shapes, and its floats are FP32.
class IInt8Calibrator {
 public:
  virtual int32_t getBatchSize() const = 0;
  virtual bool getBatch(void* bindings[], const char* names[], int32_t nbBindings) = 0;
  virtual const void* readCalibrationCache(std::size_t& length) = 0;
  virtual void writeCalibrationCache(const void* ptr, std::size_t length) = 0;
  virtual CalibrationAlgoType getAlgorithm() = 0;
  virtual ~IInt8Calibrator() = default;
};

class IInt8EntropyCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() override { return CalibrationAlgoType::kENTROPY_CALIBRATION; }
};

class IInt8EntropyCalibrator2 : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() override { return CalibrationAlgoType::kENTROPY_CALIBRATION_2; }
};

class IInt8MinMaxCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() override { return CalibrationAlgoType::kMINMAX_CALIBRATION; }
};

class IInt8LegacyCalibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() override { return CalibrationAlgoType::kLEGACY_CALIBRATION; }
  virtual double getQuantile() const = 0;
  virtual double getRegressionCutoff() const = 0;
  virtual const void* readHistogramCache(std::size_t& length) = 0;
  virtual void writeHistogramCache(const void* ptr, std::size_t length) = 0;
};

class IProgressMonitor {
 public:
  virtual void phaseStart(const char* phaseName, const char* parentPhase, int32_t nbSteps) = 0;
  /// False ends the build.
  virtual bool stepComplete(const char* phaseName, int32_t step) = 0;
  virtual void phaseFinish(const char* phaseName) = 0;
  virtual ~IProgressMonitor() = default;
};

/// Its network owns it. Its name, type, shape and formats count where it is an input or output.
class ITensor {
 public:
  virtual void setName(const char* name) noexcept = 0;
  virtual const char* getName() const noexcept = 0;
  void setDimensions(const Dims& dimensions) noexcept { setDimensions64(detail::converted<Dims64>(dimensions)); }
  Dims getDimensions() const noexcept { return detail::converted<Dims>(getDimensions64()); }
  virtual void setType(DataType type) noexcept = 0;
  virtual DataType getType() const noexcept = 0;
  void setAllowedFormats(TensorFormats value) noexcept { formats_ = value; }
  TensorFormats getAllowedFormats() const noexcept { return formats_; }
  virtual bool isNetworkInput() const noexcept = 0;
  virtual bool isNetworkOutput() const noexcept = 0;
  bool isShapeTensor() const noexcept { return false; }
  bool isExecutionTensor() const noexcept { return true; }
  TensorLocation getLocation() const noexcept { return TensorLocation::kDEVICE; }

  virtual bool setDynamicRange(float min, float max) noexcept = 0;
  virtual bool dynamicRangeIsSet() const noexcept = 0;
  virtual void resetDynamicRange() noexcept = 0;
  virtual float getDynamicRangeMin() const noexcept = 0;
  virtual float getDynamicRangeMax() const noexcept = 0;

 protected:
  virtual ~ITensor() = default;
  virtual void setDimensions64(const Dims64& dims) noexcept = 0;
  virtual Dims64 getDimensions64() const noexcept = 0;

 private:
  TensorFormats formats_ = 1;
};

/// One ONNX node. Its network owns it.
class ILayer {
 public:
  virtual LayerType getType() const noexcept = 0;
  virtual void setName(const char* name) noexcept = 0;
  virtual const char* getName() const noexcept = 0;
  virtual int32_t getNbInputs() const noexcept = 0;
  virtual ITensor* getInput(int32_t index) const noexcept = 0;
  virtual int32_t getNbOutputs() const noexcept = 0;
  virtual ITensor* getOutput(int32_t index) const noexcept = 0;

  void setPrecision(DataType dataType) noexcept {
    precision_ = dataType;
    has_precision_ = true;
  }
  DataType getPrecision() const noexcept { return has_precision_ ? precision_ : DataType::kFLOAT; }
  bool precisionIsSet() const noexcept { return has_precision_; }
  void resetPrecision() noexcept { has_precision_ = false; }

  // These have no effect: Kiln chooses the types between layers.
  void setOutputType(int32_t /*index*/, DataType /*dataType*/) noexcept {}
  void resetOutputType(int32_t /*index*/) noexcept {}
  bool outputTypeIsSet(int32_t /*index*/) const noexcept { return false; }
  DataType getOutputType(int32_t index) const noexcept {
    return getOutput(index) != nullptr ? getOutput(index)->getType() : DataType::kFLOAT;
  }

 protected:
  virtual ~ILayer() = default;

 private:
  DataType precision_ = DataType::kFLOAT;
  bool has_precision_ = false;
};

class INetworkDefinition : public detail::Owned {
 public:
  virtual void setName(const char* name) noexcept = 0;
  virtual const char* getName() const noexcept = 0;
  virtual NetworkDefinitionCreationFlags getFlags() const noexcept = 0;
  bool getFlag(NetworkDefinitionCreationFlag flag) const noexcept {
    return (getFlags() >> static_cast<uint32_t>(flag) & 1U) != 0;
  }
  bool hasImplicitBatchDimension() const noexcept { return false; }
  bool hasExplicitPrecision() const noexcept { return getFlag(NetworkDefinitionCreationFlag::kEXPLICIT_PRECISION); }

  virtual int32_t getNbInputs() const noexcept = 0;
  virtual ITensor* getInput(int32_t index) const noexcept = 0;
  virtual int32_t getNbOutputs() const noexcept = 0;
  virtual ITensor* getOutput(int32_t index) const noexcept = 0;
  virtual int32_t getNbLayers() const noexcept = 0;
  virtual ILayer* getLayer(int32_t index) const noexcept = 0;
  virtual void markOutput(ITensor& tensor) noexcept = 0;
  virtual void unmarkOutput(ITensor& tensor) noexcept = 0;
};

/// Its builder owns it, along with each configuration that it was added to.
class IOptimizationProfile {
 public:
  bool setDimensions(const char* inputName, OptProfileSelector select, const Dims& dims) noexcept {
    return setDimensions64(inputName, select, detail::converted<Dims64>(dims));
  }
  Dims getDimensions(const char* inputName, OptProfileSelector select) const noexcept {
    return detail::converted<Dims>(getDimensions64(inputName, select));
  }
  virtual bool isValid() const noexcept = 0;
  bool setExtraMemoryTarget(float /*target*/) noexcept { return true; }

 protected:
  virtual ~IOptimizationProfile() = default;
  virtual bool setDimensions64(const char* name, OptProfileSelector select, const Dims64& dims) noexcept = 0;
  virtual Dims64 getDimensions64(const char* name, OptProfileSelector select) const noexcept = 0;
};

/// Gives back what it was given, so a program that saves it spoils no cache of TensorRT's. Kiln keeps its own.
class ITimingCache : public detail::Owned {
 public:
  virtual IHostMemory* serialize() const noexcept = 0;
  virtual bool combine(const ITimingCache& inputCache, bool ignoreMismatch) noexcept = 0;
  virtual bool reset() noexcept = 0;
};

class IBuilderConfig : public detail::Owned {
 public:
  void setFlags(BuilderFlags value) noexcept { flags_ = value; }
  BuilderFlags getFlags() const noexcept { return flags_; }
  void setFlag(BuilderFlag flag) noexcept { flags_ |= 1U << static_cast<uint32_t>(flag); }
  void clearFlag(BuilderFlag flag) noexcept { flags_ &= ~(1U << static_cast<uint32_t>(flag)); }
  bool getFlag(BuilderFlag flag) const noexcept { return (flags_ >> static_cast<uint32_t>(flag) & 1U) != 0; }
  void setBuilderOptimizationLevel(int32_t value) noexcept { level_ = value; }
  int32_t getBuilderOptimizationLevel() const noexcept { return level_; }
  void setInt8Calibrator(IInt8Calibrator* value) noexcept { calibrator_ = value; }
  IInt8Calibrator* getInt8Calibrator() const noexcept { return calibrator_; }
  void setProgressMonitor(IProgressMonitor* value) noexcept { monitor_ = value; }
  IProgressMonitor* getProgressMonitor() const noexcept { return monitor_; }
  void setDefaultDeviceType(DeviceType value) noexcept { device_type_ = value; }
  DeviceType getDefaultDeviceType() const noexcept { return device_type_; }

  virtual int32_t addOptimizationProfile(const IOptimizationProfile* profile) noexcept = 0;
  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;
  virtual bool setCalibrationProfile(const IOptimizationProfile* profile) noexcept = 0;
  virtual const IOptimizationProfile* getCalibrationProfile() noexcept = 0;

  // These have no effect: Kiln has its own kernels, tuner and cache, and takes the memory that the model needs.
  virtual ITimingCache* createTimingCache(const void* blob, std::size_t size) const noexcept = 0;
  bool setTimingCache(const ITimingCache& cache, bool /*ignoreMismatch*/) noexcept {
    timing_cache_ = &cache;
    return true;
  }
  const ITimingCache* getTimingCache() const noexcept { return timing_cache_; }
  void setMaxWorkspaceSize(std::size_t value) noexcept { workspace_ = value; }
  std::size_t getMaxWorkspaceSize() const noexcept { return workspace_; }
  void setMemoryPoolLimit(MemoryPoolType pool, std::size_t poolSize) noexcept {
    if (pool == MemoryPoolType::kWORKSPACE) workspace_ = poolSize;
  }
  std::size_t getMemoryPoolLimit(MemoryPoolType pool) const noexcept {
    return pool == MemoryPoolType::kWORKSPACE ? workspace_ : 0;
  }
  bool setTacticSources(TacticSources value) noexcept {
    tactic_sources_ = value;
    return true;
  }
  TacticSources getTacticSources() const noexcept { return tactic_sources_; }
  void setProfilingVerbosity(ProfilingVerbosity value) noexcept { verbosity_ = value; }
  ProfilingVerbosity getProfilingVerbosity() const noexcept { return verbosity_; }
  void setProfileStream(cudaStream_t value) noexcept { stream_ = value; }
  cudaStream_t getProfileStream() const noexcept { return stream_; }
  void setDLACore(int32_t value) noexcept { dla_core_ = value; }
  int32_t getDLACore() const noexcept { return dla_core_; }
  bool canRunOnDLA(const ILayer* /*layer*/) const noexcept { return false; }
  void setDeviceType(const ILayer* /*layer*/, DeviceType /*deviceType*/) noexcept {}
  void setMinTimingIterations(int32_t /*minTiming*/) noexcept {}
  void setAvgTimingIterations(int32_t /*avgTiming*/) noexcept {}
  void setMaxAuxStreams(int32_t /*nbStreams*/) noexcept {}
  void setPreviewFeature(PreviewFeature /*feature*/, bool /*enable*/) noexcept {}
  void setHardwareCompatibilityLevel(HardwareCompatibilityLevel /*level*/) noexcept {}
  void setQuantizationFlag(QuantizationFlag /*flag*/) noexcept {}

 private:
  BuilderFlags flags_ = 0;
  int32_t level_ = 3, dla_core_ = -1;
  IInt8Calibrator* calibrator_ = nullptr;
  IProgressMonitor* monitor_ = nullptr;
  DeviceType device_type_ = DeviceType::kGPU;
  const ITimingCache* timing_cache_ = nullptr;
  std::size_t workspace_ = 0;
  TacticSources tactic_sources_ = 0;
  ProfilingVerbosity verbosity_ = ProfilingVerbosity::kLAYER_NAMES_ONLY;
  cudaStream_t stream_ = nullptr;
};

class IBuilder : public detail::Owned {
 public:
  virtual INetworkDefinition* createNetworkV2(NetworkDefinitionCreationFlags flags) noexcept = 0;
  virtual IBuilderConfig* createBuilderConfig() noexcept = 0;
  virtual IOptimizationProfile* createOptimizationProfile() noexcept = 0;
  virtual ICudaEngine* buildEngineWithConfig(INetworkDefinition& network, IBuilderConfig& config) noexcept = 0;
  virtual IHostMemory* buildSerializedNetwork(INetworkDefinition& network, IBuilderConfig& config) noexcept = 0;
  virtual ILogger* getLogger() const noexcept = 0;
  virtual IPluginRegistry& getPluginRegistry() noexcept = 0;

  bool platformHasFastFp16() const noexcept { return true; }
  bool platformHasFastInt8() const noexcept { return true; }
  bool platformHasTf32() const noexcept { return false; }
  int32_t getNbDLACores() const noexcept { return 0; }

  // TensorRT 7 has these settings on the builder, for buildCudaEngine().
  INetworkDefinition* createNetwork() noexcept { return createNetworkV2(0); }
  virtual ICudaEngine* buildCudaEngine(INetworkDefinition& network) noexcept = 0;
  void setFp16Mode(bool value) noexcept { fp16_ = value; }
  bool getFp16Mode() const noexcept { return fp16_; }
  void setInt8Mode(bool value) noexcept { int8_ = value; }
  bool getInt8Mode() const noexcept { return int8_; }
  void setInt8Calibrator(IInt8Calibrator* value) noexcept { calibrator_ = value; }
  IInt8Calibrator* getInt8Calibrator() const noexcept { return calibrator_; }

  // These have no effect.
  void setMaxBatchSize(int32_t value) noexcept { max_batch_ = value; }
  int32_t getMaxBatchSize() const noexcept { return max_batch_; }
  void setMaxWorkspaceSize(std::size_t /*workspaceSize*/) noexcept {}
  void setStrictTypeConstraints(bool /*mode*/) noexcept {}
  bool setMaxThreads(int32_t /*maxThreads*/) noexcept { return true; }

 private:
  bool fp16_ = false, int8_ = false;
  IInt8Calibrator* calibrator_ = nullptr;
  int32_t max_batch_ = 1;
};

namespace detail {
TENSORRTAPI IBuilder* createKilnBuilder(ILogger& logger, int32_t release) noexcept;
}  // namespace detail

static inline IBuilder* createInferBuilder(ILogger& logger) noexcept {
  return detail::createKilnBuilder(logger, NV_TENSORRT_MAJOR);
}

}  // namespace nvinfer1

#endif
