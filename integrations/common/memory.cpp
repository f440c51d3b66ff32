#include "common/memory.h"

#include <cstring>
#include <new>

namespace kiln::adapter {

int queue_copy(const Span& to, const Span& from, int gpu, void* stream) {
  if (from.bytes == 0) return no_gpu;
  if (to.gpu == no_gpu && from.gpu == no_gpu) {
    std::memcpy(to.data, from.data, from.bytes);
    return no_gpu;
  }
  if (gpu == no_gpu) gpu = to.gpu != no_gpu ? to.gpu : from.gpu;
  const int direction = from.gpu == no_gpu ? KILN_HOST_TO_GPU : to.gpu == no_gpu ? KILN_GPU_TO_HOST : KILN_GPU_TO_GPU;
  check(kiln_gpu_copy(gpu, to.data, from.data, from.bytes, direction, stream));
  return gpu;
}

void wait_for(int gpu, void* stream) {
  if (gpu != no_gpu) check(kiln_gpu_stream_wait(gpu, stream));
}

Span Scratch::at_least(size_t bytes, int gpu) {
  if (!memory_ || bytes > bytes_ || gpu != gpu_) {
    memory_ = nullptr;
    if (gpu == no_gpu) {
      constexpr std::align_val_t cache_line{64};
      memory_ = {operator new(bytes, cache_line), [](void* data) { operator delete(data, cache_line); }};
    } else {
      void* memory = nullptr;
      check(kiln_gpu_allocate(gpu, bytes, &memory));
      memory_ = {memory, [gpu](void* data) { kiln_gpu_free(gpu, data); }};
    }
    bytes_ = bytes;
    gpu_ = gpu;
  }
  return {memory_.get(), bytes, gpu};
}

}  // namespace kiln::adapter
