#pragma once

#include <vector>

#include "kiln/detector.h"

namespace kiln::vision {

/// The `count` best boxes, best first. Equal scores keep their order.
std::vector<Detection> best_boxes(std::vector<Detection> boxes, size_t count);

/// Greedy non-maximum suppression. The result is best first.
std::vector<Detection> suppress(std::vector<Detection> boxes, const DetectorOptions& options);

}  // namespace kiln::vision
