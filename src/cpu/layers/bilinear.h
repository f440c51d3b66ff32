#pragma once

#include <array>
#include <cmath>

#include "cpu/matrix_stack.h"
#include "ops/resample.h"

namespace kiln::cpu {

/// An input pixel of a blend.
struct Tap {
  int64_t offset = 0;
  float weight = 1;
};

/// Calls `visit(tap)` for the pixels that a linear GridSample blends at a point. Takes no padding by reflection.
template <class Visit>
void for_each_bilinear_tap(const GridSample& op, const MatrixStack& picture, float x, float y, const Visit& visit) {
  const auto neighbours = [&](float coordinate, int64_t size, int64_t stride) {
    const auto extent = static_cast<float>(size);
    const float pixel = op.align_corners ? (coordinate + 1) / 2 * (extent - 1) : ((coordinate + 1) * extent - 1) / 2;
    const float near = std::isnan(pixel) ? -1 : std::clamp(pixel, -1.F, extent);
    const float below = near < 0 ? -1 : static_cast<float>(static_cast<int64_t>(near));
    const auto tap = [&](int64_t at, float weight) {
      const int64_t inside = std::clamp<int64_t>(at, 0, size - 1);
      return Tap{inside * stride, op.padding == GridSample::Padding::zeros && inside != at ? 0 : weight};
    };
    return std::array{tap(static_cast<int64_t>(below), 1 - (near - below)),
                      tap(static_cast<int64_t>(below) + 1, near - below)};
  };
  for (const Tap& row : neighbours(y, picture.extent.rows, picture.row_stride)) {
    for (const Tap& column : neighbours(x, picture.extent.columns, picture.column_stride)) {
      if (row.weight != 0 && column.weight != 0) visit(Tap{row.offset + column.offset, row.weight * column.weight});
    }
  }
}

}  // namespace kiln::cpu
