#pragma once

#include "engine/profile.h"
#include "kiln/tensorrt.h"

namespace kiln::trt {

/// Empty where the calibrator has no cache that can be read.
Ranges cached_ranges(const Calibrator& calibrator);

/// The calibrator's batches, at the opt shapes of `inputs`. It gives floats as FP32, and integers in the release's
/// type.
InputSource calibrator_batches(const Calibrator& calibrator, const Profile& inputs, int release);

}  // namespace kiln::trt
