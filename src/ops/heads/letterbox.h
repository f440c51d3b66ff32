#pragma once

#include "kiln/detector_types.h"
#include "ops/heads/operand.h"
#include "ops/heads/placed_frame.h"

namespace kiln {

/// Turns frames into a model's input: resizes, pads or crops, orders the colours and normalises, in one pass.
///
/// Inputs: uint8 [B, sizeof(PlacedFrame)], which point at the pixels; and levels [C, 256], with each channel's value
/// for each level of a pixel. C is 3, or 1 for grey. Output: [B, C, H, W] or [B, H, W, C], with the levels' type.
struct Letterbox {
  static constexpr int level_count = 256;
  /// Each colour's share of BT.601 luma, in fixed point.
  static constexpr int grey_bits = 15, grey_red = 9798, grey_green = 19235, grey_blue = 3735;

  int width = 0, height = 0;
  bool channels_last = false;
  bool gives_bgr = false;
  int pad_level = 0;
  Interpolation interpolation = Interpolation::linear;
  KILN_TASK_OP(Letterbox);
};

/// The type of a batch of PlacedFrame.
inline TensorType placed_frames_type(int64_t batch) { return {DataType::uint8, {batch, sizeof(PlacedFrame)}}; }
PlacedFrame placed_frame_at(const Operand& frames, int64_t picture);

}  // namespace kiln
