#include "vision/frame.h"

#include <algorithm>

#include "base/error.h"
#include "base/shape.h"
#include "vision/color.h"

namespace kiln::vision {
namespace {

uint8_t to_byte(int value) {
  return static_cast<uint8_t>(std::clamp((value + (1 << (YuvToRgb::bits - 1))) >> YuvToRgb::bits, 0, 255));
}

size_t pitch_of(const Frame& frame) { return frame.pitch != 0 ? frame.pitch : packed_pitch(frame); }

void convert_nv12_row(const uint8_t* luma, const uint8_t* chroma, int width, YuvToRgb yuv, uint8_t* rgb) {
  for (int x = 0; x < width; ++x, rgb += color_channels) {
    const int grey = std::max(0, luma[x] - yuv.black) * yuv.luma;
    const int u = chroma[x & ~1] - YuvToRgb::neutral;
    const int v = chroma[x | 1] - YuvToRgb::neutral;
    rgb[0] = to_byte(grey + yuv.red_from_v * v);
    rgb[1] = to_byte(grey + yuv.green_from_u * u + yuv.green_from_v * v);
    rgb[2] = to_byte(grey + yuv.blue_from_u * u);
  }
}

}  // namespace

void check_frame(const Frame& frame) {
  if (frame.data == nullptr) fail("it has no data");
  if (frame.format < PixelFormat::rgb || frame.format > PixelFormat::nv12) fail("its pixel format is unknown");
  if (frame.matrix < ColorMatrix::automatic || frame.matrix > ColorMatrix::bt2020) fail("its colour matrix is unknown");
  if (frame.range != ColorRange::limited && frame.range != ColorRange::full) fail("its colour range is unknown");
  if (std::min(frame.width, frame.height) < 1 || std::max(frame.width, frame.height) > max_picture_side) {
    fail("it is {}x{}, and each side must be from 1 to {}", frame.width, frame.height, max_picture_side);
  }
  if (frame.format == PixelFormat::nv12 && frame.pitch == 0 && frame.width % 2 != 0) {
    throw Error("it is NV12 of an odd width, so its rows cannot be packed", "give the pitch");
  }
  if (frame.pitch != 0 && frame.pitch < packed_pitch(frame)) {
    throw Error(fmt::format("its pitch is {}, but a row takes {} bytes", frame.pitch, packed_pitch(frame)),
                "the pitch counts bytes, not pixels");
  }
}

size_t packed_pitch(const Frame& frame) {
  return frame.format == PixelFormat::nv12 ? round_up(frame.width, 2) : frame.width * color_channels;
}

const uint8_t* pixel_row(const Frame& frame, int y) {
  return static_cast<const uint8_t*>(frame.data) + y * pitch_of(frame);
}

const uint8_t* chroma_row(const Frame& frame, int y) {
  const auto* plane = frame.chroma ? static_cast<const uint8_t*>(frame.chroma) : pixel_row(frame, frame.height);
  return plane + y / 2 * pitch_of(frame);
}

const uint8_t* color_row(const Frame& frame, int y, std::vector<uint8_t>& scratch) {
  if (frame.format != PixelFormat::nv12) return pixel_row(frame, y);
  scratch.resize(static_cast<size_t>(frame.width) * color_channels);
  convert_nv12_row(pixel_row(frame, y), chroma_row(frame, y), frame.width, YuvToRgb::of(frame), scratch.data());
  return scratch.data();
}

}  // namespace kiln::vision
