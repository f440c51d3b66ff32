#pragma once

#include <span>
#include <string_view>

#include "synthetic/net.h"

namespace kiln::synthetic {

/// A published network at its full size, with batch norms folded. Seeded weights cost as much to run as trained ones.
struct Network {
  std::string_view name;
  int64_t side;  ///< of its usual pictures
  double gain;   ///< at which the picture still shows in the output, and activations do not grow without end
  ValueId (*wire)(Net& net, ValueId pictures);

  /// `picture_side` is a multiple of 64. The weights do not depend on `batch`.
  Graph graph(int64_t batch, int64_t picture_side) const;
};

std::span<const Network> networks();

}  // namespace kiln::synthetic
