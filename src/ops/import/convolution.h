#pragma once

#include "ops/import/node.h"
#include "ops/window.h"

namespace kiln::importing {

/// What Conv computes under the node's attributes. `bias` may be absent.
Term convolution(OnnxNode& node, Term x, Term weights, Term bias);

/// The operands of ONNX's DeformConv. The mask and the bias may be absent.
struct DeformableConvolution {
  Term x, weights, offsets, mask, bias;
  Window window;
  int64_t groups = 1, offset_groups = 1;
};

Term deformable_convolution(const DeformableConvolution& given);

}  // namespace kiln::importing
