#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "cuda/runtime/device.h"

namespace kiln::nvdec {

/// GPU memory for the decoded frames of all sources on one GPU. Freeing memory would wait for the whole GPU, so what a
/// frame gives back serves the next, and is freed only with the pool.
class FramePool : public std::enable_shared_from_this<FramePool> {
 public:
  /// The one that is in use there, or else a new one.
  static std::shared_ptr<FramePool> of(const cuda::Device& device);
  explicit FramePool(const cuda::Device& device);

  /// The device must be current.
  std::shared_ptr<const cuda::DeviceMemory> take(int64_t bytes);
  /// Any thread may call it.
  void download(void* to, const void* from, size_t bytes) const;

 private:
  const cuda::Device& device_;
  cuda::Stream downloads_;
  std::mutex mutex_;
  std::vector<cuda::DeviceMemory> spare_;
};

}  // namespace kiln::nvdec
