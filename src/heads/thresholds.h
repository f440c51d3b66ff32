#pragma once

#include <optional>

#include "kiln/detector_types.h"

namespace kiln::heads {

/// Those of NMS, each where it is known or was asked for.
struct Thresholds {
  std::optional<float> confidence, iou;
  std::optional<int> max_detections;
};

/// Those of `options` that are not the defaults.
Thresholds chosen_thresholds(const DetectorOptions& options);

/// Makes `options` say what is in force, given what the model's graph applies before any caller sees a box. Throws
/// Error where that rules out something that was `asked` for.
void yield_to(const Thresholds& built_in, const Thresholds& asked, DetectorOptions& options);

}  // namespace kiln::heads
