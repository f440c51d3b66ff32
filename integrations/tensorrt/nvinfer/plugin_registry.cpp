#include "tensorrt/nvinfer/plugin_registry.h"

#include "kiln/plugins.h"

namespace kiln::nvinfer {

IPluginRegistry::PluginLibraryHandle PluginRegistry::loadLibrary(const char* path) noexcept {
  return or_null(logger_ != nullptr ? *logger_ : fallback_logger(), "IPluginRegistry::loadLibrary", [&] {
    load_plugin(required_name(path));
    return this;
  });
}

}  // namespace kiln::nvinfer

nvinfer1::IPluginRegistry* getPluginRegistry() noexcept {
  static kiln::nvinfer::PluginRegistry registry(nullptr);
  return &registry;
}
