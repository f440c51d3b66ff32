#pragma once

#include <optional>

#include "video/encoder.h"
#include "video/stream.h"

namespace kiln::video {

/// Carries a source's sound into an MP4 file as AAC, since cameras' own codecs do not fit there. Gaps become silence,
/// so that it stays with the frames. Damaged packets are left out.
class SoundTrack {
 public:
  /// Throws Error where FFmpeg lacks what it takes, and then leaves `file` as it was.
  SoundTrack(const std::shared_ptr<const Stream>& source, av::FormatContext* file, Complaints& complaints);

  void write(const SoundPacket& sound);
  void finish();

 private:
  void open_decoder(const std::shared_ptr<const Stream>& source);
  void make_filters(av::Frame& first, double time);
  void resample(av::Frame& frame, double time);
  void encode_resampled();

  Complaints& complaints_;
  std::shared_ptr<const Stream> source_;
  std::shared_ptr<av::CodecContext> decoder_;
  int rate_ = 0;
  std::string layout_;
  std::optional<Encoder> encoder_;
  std::shared_ptr<av::FilterGraph> filters_;
  av::FilterContext *first_filter_ = nullptr, *last_filter_ = nullptr;
  double decoded_until_ = 0;   ///< in seconds
  int64_t encoded_until_ = 0;  ///< in samples
};

}  // namespace kiln::video
