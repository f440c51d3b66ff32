#pragma once

#include <vector>

#include "cuda/launch.h"

namespace kiln::cuda {

/// A piece of every filter, as one row in shared memory.
struct WeightRow {
  /// For each element, its index in a filter of [channels, taps], or -1 for a zero.
  std::vector<int32_t> sources;
  bool swizzled = true;
};

/// How tensor cores get a convolution's weights: for each `tile_filters` filters, each row of them all, in the order
/// that kernels/tile_epilogue.cuh undoes.
struct WeightLayout {
  DataType operand;
  std::vector<int64_t> filters;  ///< see TileEpilogue::padded_channels()
  int tile_filters, warp_filters;
  std::vector<WeightRow> rows;
  bool centred = false;  ///< whether each filter's mean is taken from its weights
};

/// `digest` is that of `weights`.
Constant packed_weights(const Tensor& weights, const Digest& digest, WeightLayout layout);

}  // namespace kiln::cuda
