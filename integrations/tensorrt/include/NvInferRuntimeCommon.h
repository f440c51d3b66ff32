#ifndef KILN_NV_INFER_RUNTIME_COMMON_H
#define KILN_NV_INFER_RUNTIME_COMMON_H

#include "NvInferRuntimeBase.h"

namespace nvinfer1 {

/// The plugins that Kiln knows are built in, and need no creator.
class IPluginRegistry {
 public:
  using PluginLibraryHandle = void*;

  /// Loads a library of Kiln's custom operators, for the rest of the process. Null, with a message, for any other.
  virtual PluginLibraryHandle loadLibrary(const AsciiChar* pluginPath) noexcept = 0;

 protected:
  virtual ~IPluginRegistry() = default;
};

}  // namespace nvinfer1

extern "C" TENSORRTAPI nvinfer1::IPluginRegistry* getPluginRegistry() noexcept;

#endif
