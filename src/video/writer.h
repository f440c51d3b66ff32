#pragma once

#include <deque>
#include <filesystem>
#include <optional>
#include <vector>

#include "video/image.h"
#include "video/sound_track.h"

namespace kiln::video {

/// Writes an MP4 file with the timing, the aspect, the colour tags and the sound of its source. The file appears with
/// finish(). That of a live source appears at once, and is written in fragments, so it plays however the process ends.
class Writer {
 public:
  /// Frames of another size than `first` are fitted into that.
  Writer(const std::filesystem::path& file, const Stream& source, const Image& first);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer();

  void add_sound(const std::vector<SoundPacket>& sound);
  /// `pixels` are packed rows of RGB.
  void write(const uint8_t* pixels, int width, int height, double time);
  /// Without `is_whole`, the sound ends with the last frame.
  void finish(bool is_whole);

 private:
  void open(const Stream& source, const ColorTags& tags);
  void open_video(const Stream& source, const ColorTags& tags);
  Planes fitted(const uint8_t* pixels, int width, int height);
  void write_sound(double until);
  void move_into_place();

  std::filesystem::path file_, temporary_;
  int width_, height_;
  double interval_;
  int ticks_a_second_ = 0;
  int64_t last_tick_ = -1;
  Complaints complaints_;
  std::shared_ptr<av::FormatContext> context_;
  std::optional<Encoder> video_;
  std::optional<SoundTrack> sound_;
  std::deque<SoundPacket> waiting_sound_;
  ColorTags tags_;
  Planes canvas_;
  std::shared_ptr<const void> canvas_storage_;
  Scaler fitter_, converter_;
};

}  // namespace kiln::video
