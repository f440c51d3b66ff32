#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "bindings.h"
#include "cuda/runtime/device.h"

namespace kiln::python {

template <class Integer>
void* as_pointer(Integer address) {
  return reinterpret_cast<void*>(address);
}

/// The memory of an output. Whoever took it may have work queued on it long after letting go.
struct OutputBlock {
  cuda::DeviceMemory memory;
  void* stream = nullptr;                      ///< that wrote it
  std::atomic<bool> has_other_stream = false;  ///< whether it was handed to one through DLPack
};

/// Device memory that is used again once its holders are gone, since allocating takes longer than an inference.
class MemoryPool {
 public:
  /// A block that work on `stream` may write.
  std::shared_ptr<OutputBlock> take(int gpu, int64_t bytes, void* stream);

 private:
  std::vector<std::shared_ptr<OutputBlock>> blocks_;
};

/// An object with `__dlpack__`, which holds the block.
nb::object device_array(DataType type, const Shape& shape, int gpu, std::shared_ptr<OutputBlock> block);

}  // namespace kiln::python
