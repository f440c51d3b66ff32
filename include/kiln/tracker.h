#pragma once

#include <memory>
#include <vector>

#include "kiln/detector_types.h"
#include "kiln/export.h"

namespace kiln {

struct TrackerOptions {
  float start_score = 0.25F;  ///< a detection below it can only continue a track
  float min_score = 0.1F;     ///< and one at or below this is ignored
  int max_gap = 30;           ///< the frames for which a track outlives its last detection
};

/// Follows one source's objects from frame to frame, by their boxes, with ByteTrack.
class KILN_API Tracker {
 public:
  explicit Tracker(const TrackerOptions& options = {});
  Tracker(Tracker&&) noexcept;
  Tracker& operator=(Tracker&&) noexcept;
  ~Tracker();

  /// Sets each detection's `track`, counted from 1. A new object gets one at once if it scores 0.85 or is in the first
  /// frame, and else when it is seen again. Where frames were lost, `steps` says how many have passed since the last
  /// call.
  void update(std::vector<Detection>& detections, double steps = 1);
  /// For a source whose frames change their size by these factors.
  void rescale(double across, double down);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln
