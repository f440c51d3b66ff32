#pragma once

#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "cuda/codegen/kernel_builder.h"
#include "cuda/runtime/driver.h"
#include "vision/color.h"
#include "vision/preprocess.h"

namespace kiln::vision {

/// The launch that does the preprocessor's work on `batch` pictures. Its buffers are a FrameUpload and the input.
cuda::DraftLaunch letterbox_launch(const Preprocessor& preprocessor, int batch, const cuda::Gpu& gpu);

/// What that launch reads: tables of the rows and columns that each pixel blends, and of frames in host memory the rows
/// that are blended. A 1080p frame for a 640-pixel input thus sends a third of its bytes.
class FrameUpload {
 public:
  /// Pictures past the last frame are all padding.
  FrameUpload(std::span<const Frame> frames, const Preprocessor& preprocessor, int batch);

  int64_t bytes() const { return bytes_; }
  /// Fills `staging`, which will be copied to `address`.
  void write(char* staging, cuda::DevicePointer address, ThreadPool& pool);

 private:
  /// As in letterbox.cuh. Until write(), a host frame's addresses count from the start of the upload.
  struct alignas(16) SourceRows {
    cuda::DevicePointer pixels[2], chroma[2];
    int32_t weights[2];
    int32_t format;
    YuvToRgb yuv;
    bool is_uploaded;
  };
  struct alignas(16) SourceColumns {
    int32_t x[2], weights[2];
  };
  struct RowCopy {
    const uint8_t* from;
    int64_t to, bytes;
  };

  void add_rows(const Frame& frame, const Placement& place, SourceRows* rows);
  cuda::DevicePointer address_of_row(const Frame& frame, const uint8_t* row, int64_t bytes, size_t first_copy);

  std::vector<SourceRows> rows_;
  std::vector<SourceColumns> columns_;
  std::vector<RowCopy> copies_;
  int64_t bytes_;
};

}  // namespace kiln::vision
