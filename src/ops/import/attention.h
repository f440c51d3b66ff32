#pragma once

#include "ops/import/node.h"

namespace kiln::importing {

Terms attention(OnnxNode& node);
Terms rotary_embedding(OnnxNode& node);

// ONNX Runtime's Attention, which has the projections in it, and its MultiHeadAttention.
Terms projected_attention(OnnxNode& node);
Terms multi_head_attention(OnnxNode& node);

}  // namespace kiln::importing
