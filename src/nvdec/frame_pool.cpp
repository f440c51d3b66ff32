#include "nvdec/frame_pool.h"

#include <algorithm>
#include <map>

namespace kiln::nvdec {

std::shared_ptr<FramePool> FramePool::of(const cuda::Device& device) {
  static std::mutex mutex;
  static auto& pools = *new std::map<int, std::weak_ptr<FramePool>>;  // outlives pipelines that are static
  const std::lock_guard lock(mutex);
  std::shared_ptr<FramePool> pool = pools[device.ordinal].lock();
  if (!pool) {
    const cuda::DeviceScope scope(device);
    pools[device.ordinal] = pool = std::make_shared<FramePool>(device);
  }
  return pool;
}

FramePool::FramePool(const cuda::Device& device) : device_(device), downloads_(device) {}

std::shared_ptr<const cuda::DeviceMemory> FramePool::take(int64_t bytes) {
  cuda::DeviceMemory memory, outdated;
  {
    const std::lock_guard lock(mutex_);
    const auto fits = [&](const cuda::DeviceMemory& one) { return one.bytes() >= bytes; };
    const auto found = std::ranges::find_if(spare_, fits);
    // One that is too small makes way, so that there are never more than were once in use.
    if (!spare_.empty()) {
      const auto chosen = found != spare_.end() ? found : spare_.begin();
      (found != spare_.end() ? memory : outdated) = std::move(*chosen);
      spare_.erase(chosen);
    }
  }
  if (memory.bytes() == 0) memory = cuda::DeviceMemory(device_, bytes);
  return {new cuda::DeviceMemory(std::move(memory)), [pool = shared_from_this()](cuda::DeviceMemory* given) {
            const std::unique_ptr<cuda::DeviceMemory> owned(given);
            const std::lock_guard lock(pool->mutex_);
            pool->spare_.push_back(std::move(*owned));
          }};
}

void FramePool::download(void* to, const void* from, size_t bytes) const {
  const cuda::DeviceScope scope(device_);
  downloads_.download(to, reinterpret_cast<cuda::DevicePointer>(from), bytes);
  downloads_.synchronize();
}

}  // namespace kiln::nvdec
