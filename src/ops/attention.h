#pragma once

#include "graph/op.h"

namespace kiln {

/// softmax(scale * Q K^T + bias) V, of float32 inputs of one rank: Q [..., L, D], K [..., S, D], V [..., S, E] and
/// optionally a bias that broadcasts to [..., L, S]. There are up to three leading axes, which broadcast.
struct Attention {
  static constexpr int most_rank = 5;

  float scale = 1;
  bool zeroes_nan = false;  ///< whether a row whose softmax is NaN, as a wholly masked one is, gives zeros
  KILN_OP(Attention);
  int64_t flops(TensorTypes inputs) const;
};

/// Multi-scale deformable attention: for each query, the weighted sum of bilinear samples, with zeros outside.
/// Inputs: weights [N, heads, L, points], and for each level its values [N, heads, C, height, width] and its share of
/// the points, [N, heads, L, some points, 2], as GridSample takes them. Gives [N, heads, L, C].
struct DeformableAttention {
  bool align_corners = false;
  bool softmax = false;  ///< whether the weights are the softmax of the first input
  KILN_OP(DeformableAttention);
  int64_t flops(TensorTypes inputs) const;
};

}  // namespace kiln
