#pragma once

#include "plan/plan.h"

namespace kiln {

struct Custom;

/// Adds the copies by which each custom operator gets dense, aligned operands in the graph's types.
void make_custom_operands_dense(Plan& plan);

/// Null unless the step is a custom operator that runs on a CUDA stream.
const Custom* plugin_on_stream(const Step& step);

}  // namespace kiln
