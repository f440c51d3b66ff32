#pragma once

#include <string_view>

#include "video/complaints.h"
#include "video/decoder.h"

namespace kiln::video {

/// A context that describes the stream, and is not yet opened. Its messages go to `complaints`.
std::shared_ptr<av::CodecContext> context_for(const Stream& stream, Complaints& complaints);

/// FFmpeg's decoders. They hide damage as well as they can, and go on.
class SoftwareDecoder : public Decoder {
 public:
  /// From a key frame in an open group, FFmpeg leaves out frames that it doubts, and sound ones too, unless
  /// `shows_all`.
  explicit SoftwareDecoder(const Stream& stream, bool shows_all = false);
  /// For still pictures, by FFmpeg's decoder of that name.
  explicit SoftwareDecoder(const std::string& codec);

  void decode(const Packet& packet, std::vector<Decoded>& frames) override;
  void flush(std::vector<Decoded>& frames) override;
  std::string damage() const override { return complaints_.first(); }

 private:
  void open(int threads);
  void send(const av::Packet* packet, std::vector<Decoded>& frames);
  Image image_of(av::Frame& frame);

  int orientation_ = 1;
  Complaints complaints_;
  std::shared_ptr<av::CodecContext> context_;
  Scaler scaler_;
};

/// One picture, by FFmpeg's decoder of that name. Throws Error where it is damaged.
Image decode_still(std::string_view bytes, const std::string& codec);

}  // namespace kiln::video
