#pragma once

#include <optional>

#include "metrics/overlap.h"

// A detector's results and a data set's objects, in the terms in which they are compared.
namespace kiln::cli {

/// What the model gives beside boxes, if the annotations have it too. A note says so where they do not.
std::optional<metrics::Measure> further_measure(const DetectorTraits& traits, const metrics::Annotations& truth);

/// The size of the pixels in which a picture is scored, and of the picture itself.
struct ScoringSize {
  double width, height;
  int picture_width, picture_height;
};

/// The object in pixels, with what `measure` compares.
metrics::Truth ready_to_score(metrics::Truth object, const metrics::Annotations& truth, const ScoringSize& size,
                              std::optional<metrics::Measure> measure, int keypoint_count);

metrics::Prediction prediction_of(const Detection& object, int64_t category, const ScoringSize& size);

}  // namespace kiln::cli
