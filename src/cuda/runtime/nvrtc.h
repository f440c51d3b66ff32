#pragma once

#include <string>
#include <vector>

#include "cuda/runtime/library_copies.h"

namespace kiln::cuda {

/// NVIDIA's run-time compiler, opened when it is first needed.
class Nvrtc {
 public:
  /// Looks in $KILN_NVRTC_DIR, on the loader's path, in CUDA toolkits and in Python's packages, for the first that
  /// compiles for `sm`, or for any at all. Null where none is.
  static const Nvrtc* find(int major, int sm = 0);

  /// 12040 for 12.4.
  int version() const { return version_; }
  bool supports(int sm) const;
  /// May include the files of kernels/. Throws Error with the compiler's message.
  std::string compile(const std::string& source, const std::vector<std::string>& options, bool ptx) const;

 private:
  explicit Nvrtc(void* library);

  mutable LibraryCopies copies_;
  int version_ = 0;
  std::vector<int> architectures_;
};

}  // namespace kiln::cuda
