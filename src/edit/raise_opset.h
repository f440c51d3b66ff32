#pragma once

#include "onnx/model.h"

namespace kiln::edit {

/// Converts a model of opset 11 or 12 to opset 13. Throws Error for a node that has no form there.
onnx::Model raised_to_opset_13(onnx::Model model);

}  // namespace kiln::edit
