#pragma once

#include "edit/editor.h"

namespace kiln::edit {

/// Converts a model of opset 11 or later to `version`, which is from 13 to 17. Its functions must be inlined.
/// Throws Error, having changed nothing, where that cannot be done.
void raise_opset(Editor& editor, int64_t version);

/// For a model on its own, to the first opset with scales by channel.
onnx::Model raised_to_opset_13(onnx::Model model);

}  // namespace kiln::edit
