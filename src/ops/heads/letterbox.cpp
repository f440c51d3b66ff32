#include "ops/heads/letterbox.h"

#include <cstring>

#include "ops/heads/frame_resize.h"
#include "ops/support.h"

namespace kiln {
namespace {

constexpr int band_rows = 128;

/// `Sample` only has the size of the input's elements, which are copied from the levels.
template <class Sample>
void write_band(const Letterbox& op, const PlacedFrame& frame, const Operand& levels, const Operand& output,
                int64_t picture, int first_row) {
  constexpr int colors = 3;
  const int64_t channels = levels.shape[0];
  const auto [channel_step, row_step, pixel_step] =
      op.channels_last ? std::tuple(output.strides[3], output.strides[1], output.strides[2])
                       : std::tuple(output.strides[1], output.strides[2], output.strides[3]);
  const int left = std::clamp(frame.across.offset, 0, op.width);
  const int right = std::clamp(frame.across.offset + frame.across.resized, left, op.width);
  FrameResizer resizer(frame, op.interpolation, left - frame.across.offset, right - frame.across.offset);
  std::vector<uint8_t> grey(channels == 1 ? (right - left) * colors : 0);

  for (int y = first_row; y < std::min(first_row + band_rows, op.height); ++y) {
    const bool is_padding = y < frame.down.offset || y >= frame.down.offset + frame.down.resized;
    const int64_t begin = is_padding ? op.width : left, end = is_padding ? op.width : right;
    const uint8_t* pixels = is_padding ? nullptr : resizer.row(y - frame.down.offset);
    if (!is_padding && channels == 1) {
      for (size_t at = 0; at < grey.size(); at += colors) {
        const int sum = pixels[at] * op.grey_red + pixels[at + 1] * op.grey_green + pixels[at + 2] * op.grey_blue;
        grey[at] = static_cast<uint8_t>((sum + (1 << (op.grey_bits - 1))) >> op.grey_bits);
      }
      pixels = grey.data();
    }
    for (int64_t channel = 0; channel < channels; ++channel) {
      const Sample* values = &levels.at<Sample>(channel);
      const Sample padding = values[op.pad_level];
      const int64_t color = op.gives_bgr ? channels - 1 - channel : channel;
      Sample* row = &output.at<Sample>(picture) + channel * channel_step + y * row_step;
      for (int64_t x = 0; x < begin; ++x) row[x * pixel_step] = padding;
      for (int64_t x = begin; x < end; ++x) row[x * pixel_step] = values[pixels[(x - begin) * colors + color]];
      for (int64_t x = end; x < op.width; ++x) row[x * pixel_step] = padding;
    }
  }
}

}  // namespace

PlacedFrame placed_frame_at(const Operand& frames, int64_t picture) {
  PlacedFrame frame;
  std::memcpy(static_cast<void*>(&frame), &frames.at<uint8_t>(picture), sizeof frame);
  return frame;
}

std::string Letterbox::describe() const {
  return fmt::format("{}x{}{}{} pad {} interpolation {}", width, height, channels_last ? " channels last" : "",
                     gives_bgr ? " bgr" : "", pad_level, static_cast<int>(interpolation));
}

std::vector<TensorType> Letterbox::infer(TensorTypes inputs) const {
  require_input_count(inputs, 2);
  const int64_t batch = inputs[0].shape.at(0), channels = inputs[1].shape.at(0);
  KILN_ASSERT(inputs[0] == placed_frames_type(batch) && (channels == 1 || channels == 3));
  require_shape(inputs[1], {channels, level_count}, "levels");
  return {
      {inputs[1].type, channels_last ? Shape{batch, height, width, channels} : Shape{batch, channels, height, width}}};
}

int64_t Letterbox::task_count(Operands inputs) const { return inputs[0].shape[0] * ceil_div(height, band_rows); }

void Letterbox::run(Operands inputs, Operands outputs, int64_t task) const {
  const auto [picture, band] = std::div(task, ceil_div(height, band_rows));
  const size_t bytes = size_of(outputs[0].type);
  const auto write = bytes == 1   ? write_band<uint8_t>
                     : bytes == 2 ? write_band<Half>
                     : bytes == 4 ? write_band<float>
                                  : write_band<double>;
  write(*this, placed_frame_at(inputs[0], picture), inputs[1], outputs[0], picture, static_cast<int>(band * band_rows));
}

void Letterbox::eval(Tensors inputs, std::span<Tensor> outputs) const { run_every_task(*this, inputs, outputs); }

}  // namespace kiln
