#pragma once

#include "kiln/engine_types.h"
#include "onnx/model.h"

namespace kiln::doctor {

/// Gives the inputs and the output of each Concat, MaxPool and nearest Resize the widest range among them.
Ranges with_shared_concat_ranges(const onnx::Graph& graph, Ranges ranges);

}  // namespace kiln::doctor
