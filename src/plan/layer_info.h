#pragma once

#include "kiln/engine_types.h"
#include "plan/groups.h"

namespace kiln {

/// A step's name, operator, flops and bytes. The precision and the tactic are left to the backend.
LayerInfo layer_info(const Plan& plan, const Step& step);
/// Likewise for steps that run as one.
LayerInfo layer_info(const Plan& plan, const Group& group);

/// [N, H, W, K]: the shape of a convolution's result.
Shape result_shape(const ConvStep& conv);

/// The type in which a buffer's elements are computed.
constexpr DataType computed_type(DataType stored) { return stored == DataType::float16 ? DataType::float32 : stored; }
/// The inputs' types as the operator sees them.
std::vector<TensorType> operand_types(const Plan& plan, const OpStep& step);

}  // namespace kiln
