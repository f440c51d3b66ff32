#pragma once

#include <cstdint>
#include <vector>

#include "heads/model_inputs.h"

namespace kiln::heads {

/// One feature map of a detector's head.
struct Grid {
  int stride = 0;
  Size cells;
};

/// The grids, of two or more doubling strides, that have `cell_count` cells in all on an input of `size`; or none.
std::vector<Grid> grids_with(int64_t cell_count, Size size);

/// Whether there are grids that have `count` boxes in all, with several anchors in each cell.
bool fills_grids_with_anchors(int64_t count, Size size);

}  // namespace kiln::heads
