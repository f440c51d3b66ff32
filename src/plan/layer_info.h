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
/// The shape that an operator which has stores gives its result.
Shape operator_shape(const OpStep& step);
/// How its stores see that, and the same for any heavy step.
Shape result_shape(const OpStep& step);
Shape result_shape(const Step& step);
/// How stores see an operator's result of that shape.
Shape with_four_axes(Shape shape);

/// The type in which a buffer's elements are computed.
constexpr DataType computed_type(DataType stored) { return is_narrow_float(stored) ? DataType::float32 : stored; }
/// The inputs' types as the operator sees them.
std::vector<TensorType> operand_types(const Plan& plan, const OpStep& step);

}  // namespace kiln
