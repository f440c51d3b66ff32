#pragma once

#include "options.h"

namespace kiln::python {

/// From the keywords of `kilnrt.Detector`.
DetectorOptions detector_options(const Engine& engine, const Keywords& keywords);

/// Boxes, scores, classes, masks, key points and rotated boxes; None for what the task does not give.
nb::tuple detection_arrays(const std::vector<Detection>& found, const DetectorTraits& traits);

void bind_pipeline(nb::module_& module);

}  // namespace kiln::python
