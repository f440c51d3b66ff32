#include <vector>

#include "tensorrt/nvinfer/engine.h"
#include "tensorrt/nvinfer/plugin_registry.h"

namespace kiln::nvinfer {
namespace {

std::vector<char> rest_of(IStreamReader& reader) {
  constexpr int64_t piece = 1 << 20;
  std::vector<char> content;
  for (int64_t count = piece; count > 0;) {
    const size_t start = content.size();
    content.resize(start + piece);
    count = reader.read(content.data() + start, piece);
    if (count > piece) throw Error("the reader gave more bytes than it was asked for");
    // Some readers give -1 at the end. If it was a failure, the engine is found to be cut short.
    content.resize(start + (count > 0 ? count : 0));
  }
  return content;
}

class Runtime final : public IRuntime {
 public:
  Runtime(ILogger& logger, int release) : logger_(logger), release_(release) {}

  ICudaEngine* deserializeCudaEngine(const void* blob, size_t size) noexcept override {
    return or_null(logger_, "IRuntime::deserializeCudaEngine",
                   [&] { return make_engine(logger_, trt::CudaEngine::deserialize(blob, size, release_)); });
  }
  ICudaEngine* deserializeCudaEngine(IStreamReader& reader) noexcept override {
    return or_null(logger_, "IRuntime::deserializeCudaEngine", [&] {
      const std::vector<char> content = rest_of(reader);
      return deserializeCudaEngine(content.data(), content.size());
    });
  }
  ILogger* getLogger() const noexcept override { return &logger_; }
  IPluginRegistry& getPluginRegistry() noexcept override { return registry_; }

 private:
  ILogger& logger_;
  int release_;
  PluginRegistry registry_{&logger_};
};

}  // namespace
}  // namespace kiln::nvinfer

nvinfer1::IRuntime* nvinfer1::detail::createKilnRuntime(ILogger& logger, int32_t release) noexcept {
  return kiln::nvinfer::or_null(logger, "createInferRuntime", [&] {
    kiln::nvinfer::route_messages();
    return new kiln::nvinfer::Runtime(logger, release);
  });
}
