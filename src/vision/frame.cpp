#include "vision/frame.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/evaluate.h"
#include "ops/heads/letterbox.h"

namespace kiln::vision {
namespace {

struct PixelLayout {
  int bytes;
  int red, green, blue;
};

PixelLayout layout_of(PixelFormat format) {
  // In the order of the enumerators.
  constexpr PixelLayout layouts[] = {{3, 0, 1, 2}, {3, 2, 1, 0}, {1, 0, 0, 0},
                                     {1, 0, 0, 0}, {4, 0, 1, 2}, {4, 2, 1, 0}};
  return layouts[static_cast<size_t>(format)];
}

YuvToRgb yuv_to_rgb(ColorMatrix matrix, ColorRange range) {
  // The shares of red and of blue in luma.
  const auto [red, blue] = matrix == ColorMatrix::bt2020  ? std::pair(0.2627, 0.0593)
                           : matrix == ColorMatrix::bt709 ? std::pair(0.2126, 0.0722)
                                                          : std::pair(0.299, 0.114);
  const auto fixed = [](double value) { return static_cast<int32_t>(std::lround(value * (1 << YuvToRgb::bits))); };
  const bool is_full = range == ColorRange::full;
  const double chroma = is_full ? 2 : 2 * 255.0 / 224, green = 1 - red - blue;
  return {.black = is_full ? 0 : 16,
          .luma = fixed(is_full ? 1 : 255.0 / 219),
          .red_from_v = fixed(chroma * (1 - red)),
          .green_from_u = fixed(-chroma * (1 - blue) * blue / green),
          .green_from_v = fixed(-chroma * (1 - red) * red / green),
          .blue_from_u = fixed(chroma * (1 - blue))};
}

const uint8_t* bytes_at(const void* plane, size_t offset = 0) { return static_cast<const uint8_t*>(plane) + offset; }

/// Each plane, from its first byte to its last.
std::vector<std::span<const uint8_t>> planes_of(const Frame& given) {
  const Frame frame = spelled_out(given);
  const size_t row_bytes = static_cast<size_t>(frame.width) * layout_of(frame.format).bytes;
  std::vector planes{std::span(bytes_at(frame.data), (frame.height - 1) * frame.pitch + row_bytes)};
  if (frame.chroma != nullptr)
    planes.emplace_back(bytes_at(frame.chroma), (frame.height - 1) / 2 * frame.pitch + packed_pitch(frame));
  return planes;
}

}  // namespace

void check_frame(const Frame& frame, const Queue& queue) {
  if (frame.data == nullptr) fail("it has no data");
  if (frame.format < PixelFormat::rgb || frame.format > PixelFormat::bgra) fail("its pixel format is unknown");
  if (frame.matrix < ColorMatrix::automatic || frame.matrix > ColorMatrix::bt2020) fail("its colour matrix is unknown");
  if (frame.range != ColorRange::limited && frame.range != ColorRange::full) fail("its colour range is unknown");
  if (std::min(frame.width, frame.height) < 1 || std::max(frame.width, frame.height) > heads::max_picture_side) {
    fail("it is {}x{}, and each side must be from 1 to {}", frame.width, frame.height, heads::max_picture_side);
  }
  if (frame.format == PixelFormat::nv12 && frame.pitch == 0 && frame.width % 2 != 0) {
    throw Error("it is NV12 of an odd width, so its rows cannot be packed", "give the pitch");
  }
  if (frame.pitch != 0 && frame.pitch < static_cast<size_t>(packed_pitch(frame))) {
    throw Error(fmt::format("its pitch is {}, but a row takes {} bytes", frame.pitch, packed_pitch(frame)),
                "the pitch counts bytes, not pixels");
  }
  if (!frame.on_gpu) return;
  if (queue.stream() == nullptr) {
    throw Error("it is in GPU memory, but the engine runs on the CPU", "copy it to the host, or use a GPU engine");
  }
  for (const std::span plane : planes_of(frame)) {
    if (queue.is_on_gpu(&plane.front()) && queue.is_on_gpu(&plane.back())) continue;
    throw Error("its rows are not in memory that the engine's GPU can read", "check on_gpu, the height and the pitch");
  }
}

int64_t packed_pitch(const Frame& frame) {
  return frame.format == PixelFormat::nv12 ? round_up(frame.width, 2)
                                           : int64_t{frame.width} * layout_of(frame.format).bytes;
}

Frame spelled_out(Frame frame) {
  if (frame.pitch == 0) frame.pitch = packed_pitch(frame);
  if (frame.format != PixelFormat::nv12) {
    frame.chroma = nullptr;
  } else if (frame.chroma == nullptr) {
    frame.chroma = bytes_at(frame.data, frame.height * frame.pitch);
  }
  // Players take untagged video for HD where it is larger than PAL.
  const bool is_hd = frame.width >= 1280 || frame.height > 576;
  if (frame.matrix == ColorMatrix::automatic) frame.matrix = is_hd ? ColorMatrix::bt709 : ColorMatrix::bt601;
  return frame;
}

Frame cropped(const Frame& frame, int left, int top, heads::Size size) {
  Frame part = spelled_out(frame);
  part.data = bytes_at(part.data, top * part.pitch + static_cast<size_t>(left) * layout_of(part.format).bytes);
  if (part.chroma != nullptr) part.chroma = bytes_at(part.chroma, top / 2 * part.pitch + left);
  part.width = size.width;
  part.height = size.height;
  return part;
}

Frame downloaded(const Frame& frame, Queue& queue, std::vector<uint8_t>& storage) {
  const std::vector<std::span<const uint8_t>> planes = planes_of(frame);
  storage.resize(planes[0].size() + (planes.size() > 1 ? planes[1].size() : 0));
  for (size_t i = 0; i < planes.size(); ++i)
    queue.download(&storage[i * planes[0].size()], planes[i].data(), std::ssize(planes[i]));
  Frame copy = frame;
  copy.on_gpu = false;
  copy.data = storage.data();
  copy.chroma = storage.data() + planes[0].size();
  return copy;
}

PlacedFrame placed(const Frame& frame, const heads::Placement& placement) {
  const Frame whole = spelled_out(frame);
  const PixelLayout layout = layout_of(frame.format);
  return {.pixels = bytes_at(whole.data),
          .chroma = bytes_at(whole.chroma),
          .pitch = static_cast<int64_t>(whole.pitch),
          .across = PlacedAxis::of(frame.width, placement.resized.width, placement.left),
          .down = PlacedAxis::of(frame.height, placement.resized.height, placement.top),
          .pixel_bytes = layout.bytes,
          .color_at = {layout.red, layout.green, layout.blue},
          .yuv = yuv_to_rgb(whole.matrix, whole.range)};
}

std::vector<Tensor> model_inputs_for(const heads::HeadSpec& spec, const Frame& frame) {
  const heads::Placement placement = heads::place(spec, {frame.width, frame.height});
  PlacedFrame source = placed(frame, placement);
  const Tensor frames = Tensor::borrow(DataType::uint8, placed_frames_type(1).shape, &source);
  std::vector<Tensor> inputs;
  for (const Shape& shape : spec.inputs.shapes(1, placement.canvas)) {
    inputs.push_back(inputs.size() == spec.inputs.picture
                         ? evaluate(heads::letterbox_graph(spec, 1, placement.canvas), {&frames, 1})[0].reshaped(shape)
                         : heads::further_input(spec.inputs, inputs.size(), shape, {&placement, 1}));
  }
  return inputs;
}

}  // namespace kiln::vision
