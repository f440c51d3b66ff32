#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

#include "cuda/launch.h"
#include "cuda/runtime/compiler.h"
#include "cuda/runtime/device.h"
#include "kiln/engine_types.h"

namespace kiln::cuda {

struct CompiledKernel {
  Blob binary;
  std::shared_ptr<const Kernel> loaded;  ///< null without a device
  std::string fault;                     ///< why it could not be compiled or loaded
};

/// By Launch::kernel.
using Kernels = std::map<Digest, CompiledKernel>;

/// Compiles and loads, side by side, the specs' kernels that `kernels` lacks. `device` may be null.
void add_kernels(std::span<const LaunchSpec* const> specs, const CodeTarget& target, const Device* device,
                 const ProgressCallback& progress, Kernels& kernels);

}  // namespace kiln::cuda
