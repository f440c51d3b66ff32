#pragma once

#include "kiln/engine_types.h"
#include "onnx/model.h"

namespace kiln {

/// Writes `ranges` into a float model as TensorRT wants them: symmetric INT8 pairs, per tensor on each convolution's
/// input and per filter on its weights. A model of opset 11 or 12 is raised to 13, which has scales per filter.
/// Throws Error where no convolution gets a pair.
void insert_qdq(onnx::Model& model, const Ranges& ranges);

}  // namespace kiln
