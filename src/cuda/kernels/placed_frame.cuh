// As in ops/heads/placed_frame.h.
#pragma once

struct YuvToRgb {
  int black, luma, red_from_v, green_from_u, green_from_v, blue_from_u;
};

struct PlacedAxis {
  double step;
  int size, resized, offset, unused;
};

struct alignas(16) PlacedFrame {
  const uint8_t *pixels, *chroma;
  const int* row_places;
  int64_t pitch;
  PlacedAxis across, down;
  int pixel_bytes, color_at[3];
  YuvToRgb yuv;
};

static_assert(sizeof(PlacedFrame) == FRAME_BYTES);

DEVICE int clamp(int value, int least, int most) { return min(max(value, least), most); }
