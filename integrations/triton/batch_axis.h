#pragma once

#include "common/handles.h"

namespace kiln::triton {

/// Whether the first axis of every input and output is a batch. A dynamic one may be time as well, so this runs the
/// engine, and sees whether one row's results change with another row.
bool has_batch_axis(const adapter::Engine& engine);

}  // namespace kiln::triton
