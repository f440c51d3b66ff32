#pragma once

#include "kiln/tensorrt.h"

namespace kiln::trt {

/// What the release makes of a model's type. Before 9 it has no INT64, and none has FLOAT64.
DataType type_in_release(DataType type, int release);

}  // namespace kiln::trt
