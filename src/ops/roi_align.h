#pragma once

#include "graph/op.h"

namespace kiln {

/// Inputs: float32 x [N, C, H, W], float32 regions [R, 4] as x1, y1, x2, y2, and the picture of each [R].
/// Gives [R, C, height, width], as ONNX does.
struct RoiAlign {
  int64_t height = 1, width = 1;
  int64_t samples = 0;  ///< along each side of a cell; 0 for about one to a pixel
  float scale = 1;      ///< from the regions' coordinates to pixels of x
  bool half_pixel = true;
  bool takes_maximum = false;
  bool compares_samples = false;  ///< whether the maximum is that of the samples; ONNX's is of their weighted taps
  float sample_offset = 0.5F;     ///< where a sample lies in its share of the cell
  bool clamps = false;            ///< samples outside take the border, and even an empty region has one, in its place
  KILN_OP(RoiAlign);
};

}  // namespace kiln
