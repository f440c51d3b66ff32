#pragma once

#include <deque>
#include <optional>

#include "video/stream.h"

namespace kiln::nvdec {

/// The packets whose frames NVDEC has yet to show. It gives a frame its timestamp as FFmpeg would, leaves out those
/// that FFmpeg would, and throws Error where NVDEC has passed over a stored frame.
class PendingFrames {
 public:
  explicit PendingFrames(bool is_live) : is_live_(is_live) {}

  /// Returns the label for the parser to carry along.
  int64_t add(const video::av::Packet& packet);
  /// The timestamp of the frame that is shown now; nothing for one to leave out. An interlaced one may be two packets.
  std::optional<int64_t> take(int64_t label, bool is_progressive);
  /// After the last frame. A key frame may follow.
  void finish(bool is_progressive);

 private:
  struct Entry {
    int64_t label, timestamp;
    bool is_wanted;
  };

  bool is_live_;
  std::deque<Entry> entries_;
  bool has_own_timestamps_ = false;
  int64_t first_label_ = 0, added_ = 0, added_since_shown_ = 0;
};

}  // namespace kiln::nvdec
