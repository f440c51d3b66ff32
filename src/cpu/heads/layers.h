#pragma once

#include "cpu/layer.h"
#include "plan/plan.h"

// Each gives null for a step that it does not take.
namespace kiln::cpu {

/// Letterbox, Decode, KeptRows and Masks.
LayerPtr make_head_layer(const Plan& plan, const OpStep& step, const Machine& machine);
/// DetectionNms.
LayerPtr make_nms(const Plan& plan, const OpStep& step, const Machine& machine);

}  // namespace kiln::cpu
