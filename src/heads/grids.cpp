#include "heads/grids.h"

#include "base/shape.h"

namespace kiln::heads {

std::vector<Grid> grids_with(int64_t cell_count, Size size) {
  constexpr int finest_stride = 4, coarsest_stride = 128;
  for (int first = finest_stride; first < coarsest_stride; first *= 2) {
    std::vector<Grid> grids;
    int64_t total = 0;
    for (int stride = first; stride <= coarsest_stride; stride *= 2) {
      const Size cells{static_cast<int>(ceil_div(size.width, stride)), static_cast<int>(ceil_div(size.height, stride))};
      grids.push_back({stride, cells});
      total += int64_t{cells.width} * cells.height;
      if (total == cell_count && grids.size() > 1) return grids;
    }
  }
  return {};
}

bool fills_grids_with_anchors(int64_t count, Size size) {
  constexpr int64_t most_anchors = 4;
  // Four anchors at some strides make as many rows as one anchor at half of them, which is far more common.
  if (!grids_with(count, size).empty()) return false;
  for (int64_t anchors = 2; anchors <= most_anchors; ++anchors) {
    if (count % anchors == 0 && !grids_with(count / anchors, size).empty()) return true;
  }
  return false;
}

}  // namespace kiln::heads
