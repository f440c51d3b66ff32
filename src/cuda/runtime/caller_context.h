#pragma once

#include <optional>

#include "cuda/runtime/device.h"

namespace kiln::cuda {

Gpu describe_gpu(int device);

/// Null where this thread has no CUDA context.
Handle current_context();
/// The GPU that this thread's CUDA calls go to; nothing on a machine without one.
std::optional<int> current_gpu();

/// While one lives, Device::open() on this thread gives the thread's current context in place of that GPU's primary
/// one. PyCUDA makes a context of its own, whose memory and streams no other can use.
class CallerContext {
 public:
  CallerContext();
  /// For further work in the context that `device` has. It may be null.
  explicit CallerContext(const Device* device);
  CallerContext(const CallerContext&) = delete;
  CallerContext& operator=(const CallerContext&) = delete;
  ~CallerContext();

  /// Keeps such a context from being destroyed. Null for a primary one.
  const Owned& hold() const { return hold_; }

  /// What Device::open() gives on this thread, if not the primary context.
  static const Device* adopted(int ordinal);

 private:
  const Device* outer_;
  Owned hold_;
};

}  // namespace kiln::cuda
