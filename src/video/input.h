#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "kiln/error.h"
#include "video/address.h"
#include "video/complaints.h"
#include "video/pipe_reader.h"
#include "video/stream.h"

namespace kiln::video {

struct InputOptions {
  bool with_sound = false;
  bool as_live = false;      ///< marks stored video as live too
  double timeout = 10;       ///< the seconds that a server or a camera may stay silent
  std::string start;         ///< what was already taken from a pipe
  bool is_doubtful = false;  ///< gives up soon on a file whose start is of no known format
};

/// One connection to a file, a pipe, a camera or a server, which gives the packets of its video and its sound.
/// No Error names the source, or holds any part of its address.
class Input {
 public:
  /// Setting `stop`, on any thread, ends whatever waits.
  Input(const std::string& source, const InputOptions& options, const std::atomic<bool>& stop);
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  ~Input();

  const std::shared_ptr<const Stream>& video() const { return video_; }
  /// Whether it is a camera, or a server's stream of no known length.
  bool is_endless() const { return is_endless_; }
  /// Whether it comes in segments of several seconds, as HLS does. A new connection repeats the last few.
  bool is_segmented() const;

  /// Nothing at the end.
  std::optional<Packet> read();
  /// Why it ended early, or what was wrong on the way; else empty.
  const std::string& fault() const { return fault_; }

 private:
  static int is_interrupted(void* input);
  void open(const std::string& source, const InputOptions& options);
  void read_through_pipe(const std::string& path, const std::string& start);
  void choose_streams(const InputOptions& options);
  Stream describe(int index, bool is_live) const;
  bool has_format(std::initializer_list<std::string_view> names) const;
  bool has_known_length() const;
  void start_waiting();
  Error explain(int status) const;

  SourceKind kind_;
  const std::atomic<bool>& stop_;
  double timeout_;
  Clock::time_point deadline_ = Clock::time_point::max();
  Complaints complaints_;
  std::optional<PipeReader> pipe_;
  std::shared_ptr<av::IoContext> pipe_context_;
  std::shared_ptr<av::FormatContext> context_;
  bool is_endless_ = false;
  int video_index_ = -1, sound_index_ = -1;
  std::shared_ptr<const Stream> video_;
  std::string fault_;
};

/// Whether FFmpeg finds video in a file. False where there is no FFmpeg.
bool holds_video(const std::string& file);

}  // namespace kiln::video
