#pragma once

#include <array>
#include <vector>

#include "kiln/detector_types.h"

namespace kiln::media {

struct Point {
  double x = 0, y = 0;
};

/// In turn around the box.
std::array<Point, 4> corners_of(const RotatedBox& box);

/// The distance from `point` to the segment from `a` to `b`.
double distance_to_segment(Point point, Point a, Point b);

/// One polygon around a mask, to within a pixel, as YOLO's label files want it. Holes are filled, and separate parts
/// are joined by lines of no width. Empty for a mask without pixels.
std::vector<Point> outline_of(const Mask& mask);

}  // namespace kiln::media
