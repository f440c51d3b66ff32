#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "cuda/gpu.h"
#include "cuda/runtime/driver.h"
#include "kiln/error.h"

namespace kiln::cuda {

/// A GPU's primary context, which the CUDA runtime and PyTorch use too. Lives as long as the process.
struct Device {
  /// Throws Error, saying what is missing.
  static const Device& open(int ordinal);

  int ordinal = 0;
  Gpu gpu;
  Handle context = nullptr;
};

/// Makes a device current on this thread for a while. Everything below needs that, but for destructors.
class DeviceScope {
 public:
  explicit DeviceScope(const Device& device) { driver().push_context(device.context); }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();
};

/// Something of the driver's, given back with the last copy.
using Owned = std::shared_ptr<void>;
Owned own(const Device& device, Handle handle, const DriverCall<Handle>& destroy);

class OutOfMemory : public Error {
 public:
  OutOfMemory(int64_t needed_bytes, int64_t free_bytes, std::string hint = {});

  int64_t needed, free;
};

int64_t free_memory();

/// Copies share the memory.
class DeviceMemory {
 public:
  DeviceMemory() = default;
  /// Throws OutOfMemory.
  DeviceMemory(const Device& device, int64_t bytes);

  DevicePointer address() const { return address_; }
  int64_t bytes() const { return bytes_; }

 private:
  DevicePointer address_ = 0;
  int64_t bytes_ = 0;
  Owned owner_;
};

/// Zeroed host memory that kernels can reach, and that is copied without a detour.
class PinnedMemory {
 public:
  PinnedMemory() = default;
  PinnedMemory(const Device& device, int64_t bytes);

  void* host() const { return owner_.get(); }
  DevicePointer address() const { return address_; }

 private:
  DevicePointer address_ = 0;
  Owned owner_;
};

/// A stream that does not wait for the default one.
class Stream {
 public:
  explicit Stream(const Device& device);

  Handle handle() const { return owner_.get(); }
  void synchronize() const { driver().synchronize_stream(handle()); }
  void upload(DevicePointer to, std::string_view bytes) const;
  void download(void* to, DevicePointer from, size_t bytes) const;
  /// The milliseconds that each of `runs` calls' work takes on the device. `queue` is called once more, ahead of them.
  std::vector<double> time(int runs, const std::function<void()>& queue) const;

 private:
  const Device* device_;
  Owned owner_;
};

/// A compiled kernel on a device.
class Kernel {
 public:
  /// `binary` is a cubin, or PTX that ends in a zero byte.
  Kernel(const Device& device, std::string_view binary);

  Handle function() const { return function_; }

 private:
  Owned module_;
  Handle function_ = nullptr;
};

}  // namespace kiln::cuda
