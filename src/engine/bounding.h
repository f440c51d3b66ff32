#pragma once

#include <string>

#include "engine/device.h"
#include "ops/import.h"

namespace kiln {

/// Replaces an import that has a remainder by the whole model on bounded buffers. Where that cannot be, would cost too
/// much, or `keeps_stages`, it only gives the outputs what bounds there are, and returns the reason.
std::string bound_shapes(Imported& imported, const onnx::Model& model, const ImportOptions& options,
                         const Device& device, bool keeps_stages);

}  // namespace kiln
