#pragma once

#include "tensorrt/nvinfer/boundary.h"

namespace kiln::nvinfer {

/// Every registry loads for the whole process.
class PluginRegistry final : public IPluginRegistry {
 public:
  /// With null, messages are printed.
  explicit PluginRegistry(ILogger* logger) : logger_(logger) {}

  PluginLibraryHandle loadLibrary(const char* path) noexcept override;

 private:
  ILogger* logger_;
};

}  // namespace kiln::nvinfer
