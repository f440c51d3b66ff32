#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "kiln/detector_types.h"
#include "video/libav.h"

namespace kiln::video {

/// How a stream says that its colours are coded, by the numbers of ITU-T H.273.
struct ColorTags {
  static constexpr int identity = 0, bt709 = 1, unspecified = 2, bt470 = 5, bt601 = 6, bt2020 = 9;

  int matrix = unspecified, primaries = unspecified, transfer = unspecified;
  bool is_full_range = false;

  /// `matrix`, or where that is none for YUV, the one that players assume at this size.
  int matrix_at(int width, int height) const;
  bool operator==(const ColorTags&) const = default;
};

/// A decoded and upright frame, in NV12 or RGB. Copies share the pixels.
struct Image {
  Frame frame;
  ColorTags tags;
  std::shared_ptr<const void> storage;
  /// For a frame in GPU memory.
  std::function<void(void* to, const void* from, size_t bytes)> download;

  /// Gives an NV12 frame the matrix and range of `stream`. False where Frame has no name for that matrix.
  bool set_colors(const ColorTags& stream);
};

/// Pixels in one of FFmpeg's formats. Its vector code goes some bytes past a row's end.
struct Planes {
  int format = av::rgb24, width = 0, height = 0;
  ColorTags tags;
  std::array<uint8_t*, 4> data{};
  std::array<int, 4> pitch{};

  /// RGB or NV12, with room for that, and with no values yet. `storage` owns them.
  static Planes allocate(int format, int width, int height, std::shared_ptr<const void>& storage);
  static Planes of(av::Frame& frame, const ColorTags& tags);
};

/// Converts and scales, and keeps its tables from one frame to the next.
class Scaler {
 public:
  void convert(const Planes& from, const Planes& to);

 private:
  std::array<int, 10> setting_{};
  std::shared_ptr<av::ScaleContext> context_;
};

/// Packed rows.
std::vector<uint8_t> rgb_of(const Image& image);

}  // namespace kiln::video
