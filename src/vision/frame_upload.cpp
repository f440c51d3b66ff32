#include "vision/frame_upload.h"

#include <cstring>

#include "ops/heads/frame_resize.h"

namespace kiln::vision {
namespace {

/// 0 for each row of the frame's planes that is read, and -1 for the others.
std::vector<int32_t> rows_read(const PlacedFrame& frame, int canvas_height, Interpolation interpolation) {
  const PlacedAxis& down = frame.down;
  const bool is_nv12 = frame.chroma != nullptr, reads_all = interpolation != Interpolation::linear;
  std::vector<int32_t> rows(down.size + (is_nv12 ? (down.size + 1) / 2 : 0), reads_all ? 0 : -1);
  for (int y = std::max(-down.offset, 0); !reads_all && y < std::min(down.resized, canvas_height - down.offset); ++y) {
    const LinearTaps taps = LinearTaps::of(down, y);
    for (const int row : {taps.first, taps.second}) {
      rows[row] = 0;
      if (is_nv12) rows[down.size + row / 2] = 0;
    }
  }
  return rows;
}

}  // namespace

FrameUpload::FrameUpload(int batch) : frames_(batch), bytes_(batch * int64_t{sizeof(PlacedFrame)}) {}

int64_t FrameUpload::reserve(int64_t bytes, int64_t alignment) {
  const int64_t start = round_up(bytes_, alignment);
  bytes_ = start + bytes;
  return start;
}

void FrameUpload::add_frame(const Frame& frame, const heads::Placement& placement, Interpolation interpolation,
                            bool sends_rows) {
  PlacedFrame& entry = frames_.at(frame_count_++) = placed(frame, placement);
  if (!sends_rows) return;
  constexpr int64_t alignment = 16;
  SentRows sent{frame_count_ - 1, rows_read(entry, placement.canvas.height, interpolation)};
  sent.places_at = reserve(std::ssize(sent.places) * int64_t{sizeof(int32_t)}, alignment);
  sent.rows_at = reserve(0, alignment);
  const int64_t pitch = round_up(packed_pitch(frame), alignment);
  int32_t count = 0;
  for (int row = 0; row < std::ssize(sent.places); ++row) {
    if (sent.places[row] < 0) continue;
    sent.places[row] = count++;
    const bool is_chroma = row >= frame.height;
    copies_.push_back({is_chroma ? entry.chroma + (row - frame.height) * entry.pitch : entry.pixels + row * entry.pitch,
                       reserve(pitch, 1), is_chroma ? packed_pitch(frame) : int64_t{frame.width} * entry.pixel_bytes});
  }
  entry.pitch = pitch;
  sent_.push_back(std::move(sent));
}

int64_t FrameUpload::add_tensor(const Tensor& tensor) {
  constexpr int64_t alignment = 256;
  const auto bytes = static_cast<int64_t>(tensor.bytes());
  return copies_.emplace_back(Copy{tensor.data(), reserve(bytes, alignment), bytes}).to;
}

void FrameUpload::write(char* staging, const char* device, ThreadPool& pool) {
  for (const SentRows& sent : sent_) {
    PlacedFrame& entry = frames_[sent.slot];
    entry.pixels = reinterpret_cast<const uint8_t*>(device + sent.rows_at);
    if (entry.chroma != nullptr) entry.chroma = entry.pixels;
    entry.row_places = reinterpret_cast<const int32_t*>(device + sent.places_at);
    std::memcpy(staging + sent.places_at, sent.places.data(), sent.places.size() * sizeof(int32_t));
  }
  std::memcpy(staging, frames_.data(), frames_.size() * sizeof(PlacedFrame));
  constexpr int64_t rows_at_once = 16;
  pool.run(ceil_div(std::ssize(copies_), rows_at_once), [&](int64_t run, int) {
    for (int64_t i = run * rows_at_once; i < std::min((run + 1) * rows_at_once, std::ssize(copies_)); ++i) {
      std::memcpy(staging + copies_[i].to, copies_[i].from, copies_[i].bytes);
    }
  });
}

}  // namespace kiln::vision
