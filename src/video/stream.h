#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "video/libav.h"

namespace kiln::video {

using Clock = std::chrono::steady_clock;

inline Clock::duration as_duration(double seconds) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}
inline double as_seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

/// The video or the sound of one connection. It outlives its reader.
struct Stream {
  std::shared_ptr<const av::CodecParameters> parameters;
  std::string codec;  ///< FFmpeg's name for it
  av::Rational time_base;
  bool is_live = false;

  // The rest is for video.
  av::Rational frame_rate{25, 1};  ///< the usual one, where it varies
  av::Rational pixel_aspect;       ///< of the upright frames; may be unknown
  int orientation = 1;             ///< as EXIF numbers them
  int64_t frame_count = 0;         ///< 0 where the container does not say
  bool has_timestamps = true;      ///< bare H.264 and MJPEG have none, though FFmpeg makes some up
  std::shared_ptr<const Stream> sound;

  double frame_interval() const { return 1 / frame_rate.value(); }
};

/// A coded frame, or a piece of sound. Copies share the bytes.
struct Packet {
  std::shared_ptr<const av::Packet> coded;
  std::shared_ptr<const Stream> stream;
  Clock::time_point arrival;

  bool is_sound() const { return stream->parameters->codec_type == av::audio_type; }
  bool is_key() const { return !is_sound() && (coded->flags & av::key_packet) != 0; }
};

/// A piece of sound. Adding `shift` to its timestamps, in seconds, gives times as the frames have them.
struct SoundPacket {
  Packet packet;
  double shift = 0;
};

}  // namespace kiln::video
