#pragma once

#include <string>

#include "base/bytes.h"

namespace kiln::cuda {

/// What kernels are compiled to.
struct CodeTarget {
  int sm = 0;
  bool ptx = false;  ///< left for the driver to finish, so that it runs on newer GPUs too
  int cuda_major = 0;
};

/// What is missing for kernels to be compiled with that major CUDA version, or nothing. 0 is any that the driver loads.
std::string missing_for_compiler(int cuda_major);
/// What to install or update for that.
std::string remedy_for_compiler(int cuda_major);
/// Throws the two as an Error.
void require_compiler(int cuda_major);

/// Finds an NVRTC for the GPU. A GPU newer than every NVRTC gets PTX. Throws Error, saying what to install.
CodeTarget choose_target(int sm, int cuda_major);

class Nvrtc;
/// Throws Error, saying what to install.
const Nvrtc& compiler_for(const CodeTarget& target);

/// A cubin, or PTX with its closing zero; from the disk cache where it is there. May be called from many threads.
/// Throws Error with the compiler's message.
Blob compile_kernel(const std::string& source, const CodeTarget& target);

}  // namespace kiln::cuda
