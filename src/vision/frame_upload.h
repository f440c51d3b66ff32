#pragma once

#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "vision/frame.h"

namespace kiln::vision {

/// All that a batch sends to the device, in one block: a PlacedFrame for each picture, the model's further inputs, and
/// of frames in host memory the rows that are blended. A 1080p frame for a 640-pixel input thus sends a third of its
/// bytes, and one in GPU memory 112.
class FrameUpload {
 public:
  /// Pictures past the last frame are all padding.
  explicit FrameUpload(int batch);

  /// With `sends_rows`, the device reads a copy of the frame's rows, and else the frame where it is.
  void add_frame(const Frame& frame, const heads::Placement& placement, Interpolation interpolation, bool sends_rows);
  /// Returns where in the block the tensor will be. It must live until write().
  int64_t add_tensor(const Tensor& tensor);

  int64_t bytes() const { return bytes_; }
  /// Fills `staging`, which will be copied to `device`.
  void write(char* staging, const char* device, ThreadPool& pool);

 private:
  struct Copy {
    const void* from;
    int64_t to, bytes;
  };
  struct SentRows {
    size_t slot;
    std::vector<int32_t> places;
    int64_t places_at, rows_at;
  };

  int64_t reserve(int64_t bytes, int64_t alignment);

  std::vector<PlacedFrame> frames_;
  size_t frame_count_ = 0;
  std::vector<SentRows> sent_;
  std::vector<Copy> copies_;
  int64_t bytes_;
};

}  // namespace kiln::vision
