#pragma once

#include <algorithm>
#include <cmath>

namespace kiln {

/// A box with its corners in order. Which axis is x does not matter.
struct OrderedBox {
  float left, top, right, bottom;

  /// From two opposite corners.
  explicit OrderedBox(const float* corners)
      : left(std::min(corners[0], corners[2])),
        top(std::min(corners[1], corners[3])),
        right(std::max(corners[0], corners[2])),
        bottom(std::max(corners[1], corners[3])) {}

  float area(float margin) const { return (right - left + margin) * (bottom - top + margin); }
};

/// Intersection over union, with margins as DetectionNms describes them. 0 unless both are positive.
inline float overlap(const OrderedBox& a, const OrderedBox& b, float area_margin = 0, float intersection_margin = 0) {
  float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  if (width < 0 || height < 0) width = height = 0;
  const float shared = (width + intersection_margin) * (height + intersection_margin);
  const float total = a.area(area_margin) + b.area(area_margin) - shared;
  return shared > 0 && total > 0 ? shared / total : 0;
}

/// A rotated box, for its exact overlap.
struct TurnedBox {
  float x = 0, y = 0, half_width = 0, half_height = 0, cosine = 1, sine = 0;

  TurnedBox() = default;
  /// From centre, width, height and angle.
  explicit TurnedBox(const float* box)
      : x(box[0]),
        y(box[1]),
        half_width(std::abs(box[2]) / 2),
        half_height(std::abs(box[3]) / 2),
        cosine(std::cos(box[4])),
        sine(std::sin(box[4])) {}
};

/// The mean of x, clamped to `reach` either side of 0, as x goes from `from` to `to`.
inline float clamped_mean(float from, float to, float reach) {
  const float low = std::min(from, to), high = std::max(from, to);
  const float first = std::clamp(low, -reach, reach), last = std::clamp(high, -reach, reach);
  if (first == last) return first;
  const float above = std::max(high - reach, 0.0F), below = std::max(-reach - low, 0.0F), within = last - first;
  return (reach * (above - below) + within * (first + last) / 2) / (above + below + within);
}

/// Intersection over union. In the frame of `a`, the outline of `b` clamped to `a` encloses their intersection, whose
/// area is then the integral of x dy along it.
inline float overlap(const TurnedBox& a, const TurnedBox& b) {
  const float x = (b.x - a.x) * a.cosine + (b.y - a.y) * a.sine, y = (b.y - a.y) * a.cosine - (b.x - a.x) * a.sine;
  const float reach = a.half_width + a.half_height + b.half_width + b.half_height;
  if (!(x * x + y * y < reach * reach)) return 0;
  const float cosine = b.cosine * a.cosine + b.sine * a.sine, sine = b.sine * a.cosine - b.cosine * a.sine;
  float shared = 0, from_x = 0, from_y = 0;
  for (int corner = 0; corner <= 4; ++corner) {
    const float along = ((corner + 1) & 2) != 0 ? b.half_width : -b.half_width,
                across = (corner & 2) != 0 ? b.half_height : -b.half_height;
    const float to_x = x + along * cosine - across * sine, to_y = y + along * sine + across * cosine;
    const float first = std::clamp(from_y, -a.half_height, a.half_height),
                last = std::clamp(to_y, -a.half_height, a.half_height);
    if (corner > 0 && first != last) {
      const float slope = (to_x - from_x) / (to_y - from_y);
      shared += (last - first) *
                clamped_mean(from_x + (first - from_y) * slope, from_x + (last - from_y) * slope, a.half_width);
    }
    from_x = to_x;
    from_y = to_y;
  }
  const float total = 4 * (a.half_width * a.half_height + b.half_width * b.half_height) - shared;
  // What rounding leaves of a sum that cancels is no overlap.
  return shared > 1e-5F * total ? shared / total : 0;
}

/// A rotated box as the normal distribution that has its centre and its moments.
struct GaussianBox {
  float x = 0, y = 0, xx = 0, yy = 0, xy = 0;
  float root = 0;  ///< of the covariance's determinant

  GaussianBox() = default;
  /// From centre, width, height and angle.
  explicit GaussianBox(const float* box) : x(box[0]), y(box[1]), root(std::abs(box[2] * box[3]) / 12) {
    const float along = box[2] * box[2] / 12, across = box[3] * box[3] / 12;
    const float sine = std::sin(box[4]), cosine = std::cos(box[4]);
    xx = along * cosine * cosine + across * sine * sine;
    yy = along * sine * sine + across * cosine * cosine;
    xy = (along - across) * sine * cosine;
  }
};

/// The Bhattacharyya distance at which two boxes have that ProbIoU, which is 1 - sqrt(1 - exp(-distance)).
inline float distance_for_overlap(float iou) { return -std::log(1 - (1 - iou) * (1 - iou)); }

inline bool are_nearer_than(const GaussianBox& a, const GaussianBox& b, float distance) {
  const float xx = a.xx + b.xx, yy = a.yy + b.yy, xy = a.xy + b.xy, x = a.x - b.x, y = a.y - b.y;
  const float determinant = xx * yy - xy * xy, form = xx * y * y + yy * x * x - 2 * xy * x * y;
  // The logarithm is never negative, so most pairs need none.
  return form < 4 * determinant * distance &&
         form / (4 * determinant) + std::log(determinant / (4 * a.root * b.root)) / 2 < distance;
}

}  // namespace kiln
