#include "vision/gpu_letterbox.h"

#include <algorithm>
#include <cstring>

#include "cuda/tactics/support.h"
#include "plan/views.h"
#include "vision/bilinear.h"

namespace kiln::vision {

cuda::DraftLaunch letterbox_launch(const Preprocessor& preprocessor, int batch, const cuda::Gpu& gpu) {
  const PictureInput& input = preprocessor.input();
  const Shape shape{batch, input.channels, input.size.height, input.size.width};
  const Plan plan{.buffers = {{.type = DataType::uint8}, {.type = input.type, .shape = shape}}};
  cuda::KernelBuilder kernel({.plan = plan, .gpu = gpu, .dynamic = true});
  kernel.pointer("tables", dense_view(0, {}));
  kernel.pointer("levels", preprocessor.levels());
  cuda::add_view(kernel, "pictures", dense_view(1, shape, input.channels_last ? channels_last(4) : row_major(4)));
  kernel.size("batch", batch);
  const std::pair<const char*, int> constants[] = {{"WIDTH", input.size.width},
                                                   {"HEIGHT", input.size.height},
                                                   {"CHANNELS", input.channels},
                                                   {"PAD_VALUE", preprocessor.pad_value()},
                                                   {"WANTS_BGR", preprocessor.color() == ColorOrder::bgr ? 1 : 0},
                                                   {"GREY_RED", grey_weights::red},
                                                   {"GREY_GREEN", grey_weights::green},
                                                   {"GREY_BLUE", grey_weights::blue}};
  for (const auto& [name, value] : constants) kernel.constant(name, value);
  return kernel.finish("letterbox.cuh", cuda::thread_for_each(element_count(shape) / input.channels, kernel));
}

FrameUpload::FrameUpload(std::span<const Frame> frames, const Preprocessor& preprocessor, int batch)
    : rows_(static_cast<size_t>(batch) * preprocessor.input().size.height),
      columns_(static_cast<size_t>(batch) * preprocessor.input().size.width),
      bytes_(static_cast<int64_t>(rows_.size() * sizeof(SourceRows) + columns_.size() * sizeof(SourceColumns))) {
  const Size canvas = preprocessor.input().size;
  for (size_t slot = 0; slot < frames.size(); ++slot) {
    const Placement place = preprocessor.placement(frames[slot]);
    add_rows(frames[slot], place, &rows_[slot * canvas.height + place.top]);
    for (int x = 0; x < place.resized.width; ++x) {
      const BilinearRows::Taps taps = BilinearRows::taps_for(x, place.frame.width, place.resized.width);
      columns_[slot * canvas.width + place.left + x] = {{taps.first, taps.second},
                                                        {taps.first_weight, taps.second_weight}};
    }
  }
}

void FrameUpload::add_rows(const Frame& frame, const Placement& place, SourceRows* rows) {
  const size_t first_copy = copies_.size();
  const auto bytes = static_cast<int64_t>(packed_pitch(frame));
  const YuvToRgb yuv = YuvToRgb::of(frame);
  const bool is_nv12 = frame.format == PixelFormat::nv12;
  for (int y = 0; y < place.resized.height; ++y) {
    const BilinearRows::Taps taps = BilinearRows::taps_for(y, frame.height, place.resized.height);
    SourceRows& entry = rows[y] = {.weights = {taps.first_weight, taps.second_weight},
                                   .format = static_cast<int32_t>(frame.format),
                                   .yuv = yuv,
                                   .is_uploaded = !frame.on_gpu};
    for (int tap = 0; tap < 2; ++tap) {
      const int source = tap == 0 || taps.second_weight == 0 ? taps.first : taps.second;
      entry.pixels[tap] = address_of_row(frame, pixel_row(frame, source), is_nv12 ? frame.width : bytes, first_copy);
      if (is_nv12) entry.chroma[tap] = address_of_row(frame, chroma_row(frame, source), bytes, first_copy);
    }
  }
}

cuda::DevicePointer FrameUpload::address_of_row(const Frame& frame, const uint8_t* row, int64_t bytes,
                                                size_t first_copy) {
  if (frame.on_gpu) return reinterpret_cast<cuda::DevicePointer>(row);
  // Rows come in rising order, so one that was used before is among the last two of each plane.
  constexpr size_t recent = 4;
  for (size_t i = std::max(copies_.size(), first_copy + recent) - recent; i < copies_.size(); ++i) {
    if (copies_[i].from == row && copies_[i].bytes == bytes) return copies_[i].to;
  }
  copies_.push_back({row, bytes_, bytes});
  bytes_ += round_up(bytes, cuda::buffer_alignment);
  return copies_.back().to;
}

void FrameUpload::write(char* staging, cuda::DevicePointer address, ThreadPool& pool) {
  for (SourceRows& entry : rows_) {
    for (int tap = 0; tap < 2 && entry.is_uploaded; ++tap) {
      entry.pixels[tap] += address;
      entry.chroma[tap] += address;
    }
  }
  std::memcpy(staging, rows_.data(), rows_.size() * sizeof(SourceRows));
  std::memcpy(staging + rows_.size() * sizeof(SourceRows), columns_.data(), columns_.size() * sizeof(SourceColumns));
  constexpr int64_t rows_at_once = 16;
  pool.run(ceil_div(std::ssize(copies_), rows_at_once), [&](int64_t run, int) {
    for (int64_t i = run * rows_at_once; i < std::min((run + 1) * rows_at_once, std::ssize(copies_)); ++i) {
      std::memcpy(staging + copies_[i].to, copies_[i].from, copies_[i].bytes);
    }
  });
}

}  // namespace kiln::vision
