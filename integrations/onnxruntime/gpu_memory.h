#pragma once

#include <map>
#include <mutex>

#include "common/memory.h"
#include "onnxruntime/abi.h"

// What ONNX Runtime needs to keep tensors on a GPU.
namespace kiln::ort {

adapter::Span span_of(const Value* tensor);

/// Keeps freed blocks for the next inference, since the driver's own calls are slow and wait for the GPU.
class GpuAllocator : public Allocator {
 public:
  explicit GpuAllocator(const MemoryInfo* memory);
  ~GpuAllocator();

 private:
  /// Another provider's kernels may still use a freed block, so it goes back only to the stream that had it.
  using Kind = std::pair<SyncStream*, size_t>;

  void* take(size_t bytes, SyncStream* stream) noexcept;
  void give_back(void* block) noexcept;
  void free_idle_blocks();

  const MemoryInfo* memory_;
  int gpu_;
  std::mutex mutex_;
  std::map<void*, Kind> in_use_;
  std::multimap<Kind, void*> idle_;
};

/// Copies to, from and between GPUs. It has no state.
DataTransfer* gpu_transfer();

}  // namespace kiln::ort
