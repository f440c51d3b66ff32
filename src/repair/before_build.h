#pragma once

#include <map>
#include <string>

#include "onnx/model.h"

namespace kiln::repair {

/// Repairs unusable scales and squeezed constants, with a warning each, and returns whether it changed the model.
/// `shapes` are the inputs' shapes at which it is to run.
/// Throws Error for such a fault if `strict`, or if its repair is not certain.
bool repair_before_build(onnx::Model& model, const std::map<std::string, Shape>& shapes, bool strict);

}  // namespace kiln::repair
