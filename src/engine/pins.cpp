#include "engine/pins.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "quant/lower.h"

namespace kiln {

Precision pinned_precision(const std::vector<LayerPin>& pins, const Node& node) {
  Precision chosen = Precision::automatic;
  std::pair<size_t, int> best;
  for (const LayerPin& pin : pins) {
    if (!matches_layer(node, pin.pattern)) continue;
    const bool is_name = std::ranges::count(node.sources, pin.pattern) > 0;
    // Of several nodes that were folded into one, the widest decides.
    const int width = pin.precision == Precision::fp32 ? 2 : (pin.precision == Precision::int8 ? 0 : 1);
    const std::pair rank(is_name ? std::numeric_limits<size_t>::max() : pin.pattern.size(), width);
    if (rank < best) continue;
    best = rank;
    chosen = pin.precision;
  }
  return chosen;
}

}  // namespace kiln
