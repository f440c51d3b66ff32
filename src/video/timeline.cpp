#include "video/timeline.h"

#include <algorithm>

namespace kiln::video {

double Timeline::place(const Stream& stream, int64_t timestamp, Clock::time_point arrival) {
  const double interval = stream.frame_interval(), waited = as_seconds(arrival - last_arrival_);
  const double step = is_interrupted_                            ? std::max(waited, interval)
                      : stream.is_live && !stream.has_timestamps ? waited
                                                                 : interval;
  double time = last_ ? *last_ + step : 0;
  if (is_interrupted_) shift_.reset();
  if (stream.has_timestamps && timestamp != av::no_timestamp) {
    const double own = static_cast<double>(timestamp) * stream.time_base.value();
    // A small step back is jitter. A large one is a clock that has started again.
    if (!shift_ || own + *shift_ < *last_ - 2 * interval) shift_ = time - own;
    time = own + *shift_;
  }
  last_ = std::max(time, last_.value_or(0));
  last_arrival_ = arrival;
  is_interrupted_ = false;
  return *last_;
}

}  // namespace kiln::video
