#pragma once

#include <optional>

#include "kiln/detector.h"

namespace kiln::vision {

/// Those of NMS, each where it is known or was asked for.
struct Thresholds {
  std::optional<float> confidence, iou;
  std::optional<int> max_detections;
};

/// What the engine's own graph applies before any caller sees a box.
Thresholds built_in_thresholds(const Engine& engine);

/// Those of `options` that are not the defaults.
Thresholds chosen_thresholds(const DetectorOptions& options);

/// Makes `options` say what is in force. Throws Error where `built_in` rules out something that was `asked` for.
void yield_to(const Thresholds& built_in, const Thresholds& asked, DetectorOptions& options);

}  // namespace kiln::vision
