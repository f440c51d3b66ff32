#pragma once

#include <cstdint>

namespace kiln {

/// Turns Y, U and V into red, green and blue, in fixed point.
struct YuvToRgb {
  static constexpr int bits = 20, neutral = 128;

  int32_t black = 0, luma = 0, red_from_v = 0, green_from_u = 0, green_from_v = 0, blue_from_u = 0;
};

/// A frame along one axis, and the stretch of the model's input that it is resized to.
struct PlacedAxis {
  double step = 1;  ///< the frame's pixels for one of the input's
  int32_t size = 0, resized = 0;
  int32_t offset = 0;  ///< negative where the frame is cropped
  int32_t unused = 0;

  static PlacedAxis of(int size, int resized, int offset) {
    return {1 / (static_cast<double>(resized) / size), size, resized, offset};  // rounded as OpenCV rounds it
  }
};

/// Where a frame is, and where it goes in a model's input. With it as data, one plan serves frames of every size and
/// format. All zeros is no frame. cuda/kernels/placed_frame.cuh has the same struct.
struct alignas(16) PlacedFrame {
  /// In the memory of the device that runs the plan. Only NV12 has the second plane.
  const uint8_t *pixels = nullptr, *chroma = nullptr;
  /// Null where every row is there. Else the place of each row of the first plane, and then of the second.
  const int32_t* row_places = nullptr;
  int64_t pitch = 0;
  PlacedAxis across, down;
  int32_t pixel_bytes = 0;
  int32_t color_at[3] = {};  ///< the places of red, green and blue in a pixel
  YuvToRgb yuv;
};

}  // namespace kiln
