#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "media/ffmpeg.h"
#include "media/picture.h"

namespace kiln::media {

struct VideoInfo {
  std::filesystem::path file;
  std::string frame_rate = "25";  ///< a number or a fraction
  int64_t frame_count = 0;        ///< 0 where the file does not say
};

VideoInfo probe_video(const std::filesystem::path& file);

/// One picture, by FFmpeg's decoder of that name.
Picture decode_with_ffmpeg(std::string_view bytes, const std::string& codec);

class VideoReader {
 public:
  explicit VideoReader(const VideoInfo& video);

  /// The next `count` stored frames, upright; fewer at the end, and then none.
  std::vector<Picture> next(int count);
  /// After the last frame: FFmpeg's complaint where the video is damaged, and else nothing.
  std::string finish() { return decoder_.finish(); }

 private:
  FfmpegProcess decoder_;
};

/// Writes an MP4 file with the frame rate and the sound of `source`. The file appears only with finish().
class VideoWriter {
 public:
  VideoWriter(const std::filesystem::path& file, const VideoInfo& source);
  VideoWriter(const VideoWriter&) = delete;
  VideoWriter& operator=(const VideoWriter&) = delete;
  ~VideoWriter();

  void write(const Picture& frame);
  /// The sound of a damaged source draws complaints too, which are then no reason to fail.
  void finish(bool source_is_damaged);

 private:
  std::filesystem::path file_, temporary_;
  std::optional<FfmpegProcess> encoder_;
};

}  // namespace kiln::media
