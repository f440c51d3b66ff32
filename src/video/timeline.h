#pragma once

#include <optional>

#include "video/stream.h"

namespace kiln::video {

/// Gives a source's frames their seconds since the first. Those never run backward, though timestamps may be missing,
/// start anew, or come from another connection.
class Timeline {
 public:
  /// For the next frame.
  double place(const Stream& stream, int64_t timestamp, Clock::time_point arrival);
  /// The next frame's timestamp has nothing to do with the last one's, so their arrivals set them apart.
  void interrupt() { is_interrupted_ = true; }

  /// What turns the stream's own seconds into these, as of the last frame.
  double shift() const { return shift_.value_or(0); }

 private:
  std::optional<double> last_, shift_;
  Clock::time_point last_arrival_;
  bool is_interrupted_ = false;
};

}  // namespace kiln::video
