#include "tensorrt/nvinfer/context.h"

#include <optional>
#include <string>
#include <vector>

namespace kiln::nvinfer {
namespace {

trt::OutputAllocator calls_to(IOutputAllocator& allocator, const char* tensor) {
  const auto reallocate = [&allocator, tensor](void* current, uint64_t bytes, uint64_t alignment, void* stream) {
    return allocator.reallocateOutputAsync(tensor, current, bytes, alignment, static_cast<cudaStream_t>(stream));
  };
  return {reallocate, [&allocator, tensor](const Shape& shape) { allocator.notifyShape64(tensor, dims_of(shape)); }};
}

class ExecutionContext final : public IExecutionContext {
 public:
  ExecutionContext(ILogger& logger, const ICudaEngine& owner, const trt::CudaEngine& engine)
      : logger_(logger), owner_(owner), engine_(engine), context_(engine), allocators_(engine.tensors().size()) {}

  trt::ExecutionContext& inner() const { return context_; }

  const ICudaEngine& getEngine() const noexcept override { return owner_; }
  void setName(const char* name) noexcept override {
    succeeds(logger_, "IExecutionContext::setName", [&] { name_ = required_name(name); });
  }
  const char* getName() const noexcept override { return name_.c_str(); }

  bool setOptimizationProfile(int32_t profile) noexcept override {
    return succeeds(logger_, "IExecutionContext::setOptimizationProfile", [&] { context_.set_profile(profile); });
  }
  int32_t getOptimizationProfile() const noexcept override { return context_.profile(); }
  bool allInputDimensionsSpecified() const noexcept override {
    return guarded(logger_, "IExecutionContext::allInputDimensionsSpecified", false,
                   [&] { return context_.unspecified_inputs().empty(); });
  }
  int32_t inferShapes(int32_t room, const char** names) noexcept override {
    return guarded(logger_, "IExecutionContext::inferShapes", -1, [&] {
      int32_t count = 0;
      for (const std::string& input : context_.unspecified_inputs()) {
        if (count < room && names != nullptr) names[count] = own_name(engine_.index_of(input));
        ++count;
      }
      if (count == 0) context_.shape(engine_.tensors().size() - 1);  // fails for shapes that the model cannot take
      return count;
    });
  }
  int64_t getMaxOutputSize(const char* name) const noexcept override {
    return guarded<int64_t>(logger_, "IExecutionContext::getMaxOutputSize", -1,
                            [&] { return context_.max_output_size(index_of(name)); });
  }
  size_t updateDeviceMemorySizeForShapes() noexcept override {
    return guarded<size_t>(logger_, "IExecutionContext::updateDeviceMemorySizeForShapes", 0,
                           [&] { return engine_.engine().memory().arena; });
  }

  bool setTensorAddress(const char* name, void* data) noexcept override {
    return succeeds(logger_, "IExecutionContext::setTensorAddress",
                    [&] { context_.set_address(index_of(name), data); });
  }
  const void* getTensorAddress(const char* name) const noexcept override {
    return or_null(logger_, "IExecutionContext::getTensorAddress", [&] { return context_.address(index_of(name)); });
  }
  bool setOutputAllocator(const char* name, IOutputAllocator* allocator) noexcept override {
    return succeeds(logger_, "IExecutionContext::setOutputAllocator", [&] {
      const size_t tensor = index_of(name);
      context_.set_allocator(
          tensor, allocator != nullptr ? std::optional(calls_to(*allocator, own_name(tensor))) : std::nullopt);
      allocators_[tensor] = allocator;
    });
  }
  IOutputAllocator* getOutputAllocator(const char* name) const noexcept override {
    return or_null(logger_, "IExecutionContext::getOutputAllocator", [&] { return allocators_[index_of(name)]; });
  }

  bool executeV2(void* const* bindings) noexcept override {
    return succeeds(logger_, "IExecutionContext::executeV2", [&] {
      context_.execute_bindings(bindings);
      report_layers();
    });
  }
  bool enqueueV2(void* const* bindings, cudaStream_t stream, cudaEvent_t* consumed) noexcept override {
    return succeeds(logger_, "IExecutionContext::enqueueV2", [&] {
      context_.enqueue_bindings(bindings, stream, consumed != nullptr ? *consumed : nullptr);
      if (getEnqueueEmitsProfile()) report_layers();
    });
  }
  bool enqueueV3(cudaStream_t stream) noexcept override {
    return succeeds(logger_, "IExecutionContext::enqueueV3", [&] {
      context_.enqueue(stream, getInputConsumedEvent());
      if (getEnqueueEmitsProfile()) report_layers();
    });
  }
  bool reportToProfiler() const noexcept override {
    return succeeds(logger_, "IExecutionContext::reportToProfiler", [&] {
      if (getProfiler() == nullptr) throw Error("the context has no profiler", "call setProfiler() first");
      report_layers();
    });
  }

 private:
  size_t index_of(const char* name) const { return engine_.index_of(required_name(name)); }
  /// Lives as long as the context.
  const char* own_name(size_t tensor) const { return engine_.tensors()[tensor].name.c_str(); }

  void report_layers() const {
    if (getProfiler() == nullptr) return;
    context_.report_layer_times(
        [&](const std::string& layer, float ms) { getProfiler()->reportLayerTime(layer.c_str(), ms); });
  }

  bool setBindingDimensions64(int32_t binding, const Dims64& dims) noexcept override {
    return succeeds(logger_, "IExecutionContext::setBindingDimensions",
                    [&] { context_.set_input_shape(context_.tensor_of_binding(binding), shape_of(dims)); });
  }
  Dims64 getBindingDimensions64(int32_t binding) const noexcept override {
    return guarded(logger_, "IExecutionContext::getBindingDimensions", no_dims,
                   [&] { return dims_of(context_.shape(engine_.tensor_of_binding(binding))); });
  }
  Dims64 getStrides64(int32_t binding) const noexcept override {
    return guarded(logger_, "IExecutionContext::getStrides", no_dims,
                   [&] { return dims_of(context_.strides(engine_.tensor_of_binding(binding))); });
  }
  bool setInputShape64(const char* name, const Dims64& dims) noexcept override {
    return succeeds(logger_, "IExecutionContext::setInputShape",
                    [&] { context_.set_input_shape(index_of(name), shape_of(dims)); });
  }
  Dims64 getTensorShape64(const char* name) const noexcept override {
    return guarded(logger_, "IExecutionContext::getTensorShape", no_dims,
                   [&] { return dims_of(context_.shape(index_of(name))); });
  }
  Dims64 getTensorStrides64(const char* name) const noexcept override {
    return guarded(logger_, "IExecutionContext::getTensorStrides", no_dims,
                   [&] { return dims_of(context_.strides(index_of(name))); });
  }

  ILogger& logger_;
  const ICudaEngine& owner_;
  trt::CudaEngine engine_;
  mutable trt::ExecutionContext context_;  ///< asking for a shape may plan for it
  std::vector<IOutputAllocator*> allocators_;
  std::string name_;
};

}  // namespace

IExecutionContext* make_context(ILogger& logger, const ICudaEngine& owner, const trt::CudaEngine& engine) {
  return new ExecutionContext(logger, owner, engine);
}

trt::ExecutionContext& inner_context(const IExecutionContext& context) {
  return static_cast<const ExecutionContext&>(context).inner();
}

}  // namespace kiln::nvinfer
