#pragma once

#include "common/handles.h"

namespace kiln::adapter {

/// Bytes in host memory, or on a GPU.
struct Span {
  void* data = nullptr;
  size_t bytes = 0;
  int gpu = no_gpu;
};

/// Where either is on a GPU, the copy is queued on `stream` of that GPU, or of `gpu` if that is one. Returns whose.
int queue_copy(const Span& to, const Span& from, int gpu, void* stream);
/// Does nothing for no_gpu.
void wait_for(int gpu, void* stream);

/// Memory that grows as needed, and forgets its content when it does.
class Scratch {
 public:
  Span at_least(size_t bytes, int gpu);

 private:
  std::shared_ptr<void> memory_;
  size_t bytes_ = 0;
  int gpu_ = no_gpu;
};

}  // namespace kiln::adapter
