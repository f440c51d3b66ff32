#include "heads/thresholds.h"

#include <cmath>

#include "base/error.h"

namespace kiln::heads {

Thresholds chosen_thresholds(const DetectorOptions& options) {
  const auto chosen = [&](auto member) {
    return options.*member != DetectorOptions().*member ? std::optional(options.*member) : std::nullopt;
  };
  return {chosen(&DetectorOptions::confidence), chosen(&DetectorOptions::iou),
          chosen(&DetectorOptions::max_detections)};
}

void yield_to(const Thresholds& built_in, const Thresholds& asked, DetectorOptions& options) {
  constexpr float rounding = 1e-3F;  // of a threshold that is stored in FP16
  const auto refuse = [](std::string_view what, auto own, std::string_view option, auto wanted) {
    throw Error(fmt::format("the model's own NMS {} {}, so {} {} cannot take effect", what, own, option, wanted),
                fmt::format("leave {} out, or build or export the model again with that value or without NMS", option));
  };
  if (built_in.confidence > options.confidence) {
    if (asked.confidence && *asked.confidence < *built_in.confidence * (1 - rounding)) {
      refuse("drops the scores below", *built_in.confidence, "--conf", *asked.confidence);
    }
    options.confidence = *built_in.confidence;
  }
  if (built_in.iou) {
    if (asked.iou && std::abs(*asked.iou - *built_in.iou) > rounding) {
      refuse("has an IoU of", *built_in.iou, "--iou", *asked.iou);
    }
    options.iou = *built_in.iou;
  }
  if (built_in.max_detections && *built_in.max_detections < options.max_detections) {
    if (asked.max_detections)
      refuse("keeps at most", *built_in.max_detections, "--max-detections", *asked.max_detections);
    options.max_detections = *built_in.max_detections;
  }
}

}  // namespace kiln::heads
