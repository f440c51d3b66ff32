#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kiln/detector_types.h"
#include "ops/heads/placed_frame.h"

namespace kiln {

/// The two pixels of a frame that a resized pixel blends along one axis, in the fixed point of OpenCV's INTER_LINEAR.
struct LinearTaps {
  int first, second;
  int16_t first_weight, second_weight;

  /// `second` is `first` where it has no weight.
  static LinearTaps of(const PlacedAxis& axis, int index);
};

/// Resizes the columns from `begin` up to `end` of a frame, row by row.
class FrameResizer {
 public:
  FrameResizer(const PlacedFrame& frame, Interpolation interpolation, int begin, int end);

  /// Red, green and blue for each pixel. Valid until the next call, and fastest for rising `y`.
  const uint8_t* row(int y);

 private:
  /// The run of pixels that the other interpolations blend. It may reach past the frame, whose edge then repeats.
  struct Window {
    int first = 0;
    std::vector<float> weights;
  };
  /// A row of the frame, resized across.
  template <class Sample>
  struct Line {
    int y = -1;
    std::vector<Sample> samples;
  };

  Window window_of(const PlacedAxis& axis, int index) const;
  /// Row `y` of the frame, as `pixel_bytes_` and `color_at_` describe it.
  const uint8_t* source_row(int y);
  const int16_t* linear_line(int y);
  const float* filtered_line(int y);
  void blend_linear(int y);
  void blend_filtered(int y);

  const PlacedFrame& frame_;
  Interpolation interpolation_;
  int pixel_bytes_;
  std::array<int, 3> color_at_;
  std::vector<LinearTaps> taps_;
  std::vector<Window> windows_;
  std::array<Line<int16_t>, 2> linear_lines_;  ///< the last even and odd rows
  std::vector<Line<float>> filtered_lines_;    ///< by row, modulo their number
  std::vector<float> sums_;
  std::vector<uint8_t> converted_, result_;
};

}  // namespace kiln
