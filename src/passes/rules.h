#pragma once

#include "graph/rewriter.h"

// The rules behind optimize(). Each returns nothing for a node that it does not apply to.
namespace kiln::rules {

// movement.cpp
Replacement drop_idle_moves(Rewriter& rewriter, const Node& node);
Replacement join_moves(Rewriter& rewriter, const Node& node);
Replacement slice_concat_parts(Rewriter& rewriter, const Node& node);
Replacement simplify_concat(Rewriter& rewriter, const Node& node);
Replacement gather_by_slice(Rewriter& rewriter, const Node& node);
Replacement keep_indices_narrow(Rewriter& rewriter, const Node& node);
Replacement resample_by_moves(Rewriter& rewriter, const Node& node);

// arithmetic.cpp
Replacement decompose_quantization(Rewriter& rewriter, const Node& node);
Replacement shrink_constants(Rewriter& rewriter, const Node& node);
Replacement simplify_scalar_operand(Rewriter& rewriter, const Node& node);
Replacement simplify_select(Rewriter& rewriter, const Node& node);

// activations.cpp
Replacement recognize_gated_activation(Rewriter& rewriter, const Node& node);
Replacement recognize_normalization(Rewriter& rewriter, const Node& node);

// softmax_mean.cpp
Replacement recognize_softmax_mean(Rewriter& rewriter, const Node& node);

// attention.cpp
Replacement recognize_attention(Rewriter& rewriter, const Node& node);

// deformable_attention.cpp
Replacement recognize_deformable_attention(Rewriter& rewriter, const Node& node);

// fold_affine.cpp
Replacement fold_affine_after_conv(Rewriter& rewriter, const Node& node);
Replacement fold_affine_before_conv(Rewriter& rewriter, const Node& node);

// parallel_convs.cpp
Replacement merge_parallel_convs(Rewriter& rewriter, const Node& node);

// as_conv.cpp
Replacement conv_transpose_as_conv(Rewriter& rewriter, const Node& node);
Replacement matmul_as_conv(Rewriter& rewriter, const Node& node);
Replacement patches_as_pointwise_conv(Rewriter& rewriter, const Node& node);

// gather_first.cpp
Replacement gather_before_linear_layers(Rewriter& rewriter, const Node& node);

// windows.cpp
Replacement fold_padding(Rewriter& rewriter, const Node& node);
Replacement simplify_pool(Rewriter& rewriter, const Node& node);

// space_to_depth.cpp
Replacement fold_space_to_depth(Rewriter& rewriter, const Node& node);

}  // namespace kiln::rules
