#pragma once

#include <functional>

#include "synthetic/net.h"

// The parts that YOLO networks share, under Ultralytics' names.
namespace kiln::synthetic {

constexpr int64_t anchors = 3;
constexpr int64_t bins = 16;  ///< of the distribution of a box's side

ValueId bottleneck(Net& net, ValueId x, int64_t inner, int64_t first_kernel, bool shortcut = true);
ValueId c3(Net& net, ValueId x, int64_t channels, int repeats = 1, bool shortcut = true, int64_t first_kernel = 1);
/// Splits twice `half` channels, takes the second half through `inner` again and again, and joins all the results.
ValueId split_block(Net& net, ValueId x, int64_t channels, int64_t half, int repeats,
                    const std::function<ValueId(ValueId)>& inner);
ValueId c2f(Net& net, ValueId x, int64_t channels, int repeats = 1, bool shortcut = true);
ValueId sppf(Net& net, ValueId x);

/// YOLOv5's rows of one level. `assigns` writes to slices, as YOLOv7 does, in place of a concatenation.
ValueId anchor_decode(Net& net, ValueId x, bool assigns);
/// YOLOv8's columns. A level's channels are four distributions, and then the scores.
ValueId distribution_decode(Net& net, const Net::Values& levels);

}  // namespace kiln::synthetic
