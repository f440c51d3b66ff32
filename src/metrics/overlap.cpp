#include "metrics/overlap.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/mask.h"

namespace kiln::metrics {
namespace {

/// The pixels that both have.
int64_t shared_pixels(const Mask& a, const Mask& b) {
  int64_t shared = 0, at = 0, a_end = a.counts[0], b_end = b.counts[0];
  for (size_t i = 0, j = 0;;) {
    const int64_t end = std::min(a_end, b_end);
    if (i % 2 == 1 && j % 2 == 1) shared += end - at;
    at = end;
    if (a_end == end) {
      if (++i == a.counts.size()) return shared;
      a_end += a.counts[i];
    } else {
      if (++j == b.counts.size()) return shared;
      b_end += b.counts[j];
    }
  }
}

double share_of(double shared, double own, double other, bool is_crowd) {
  return shared > 0 ? shared / (is_crowd ? own : own + other - shared) : 0;
}

/// Positive where the corners go clockwise, with y downward.
double signed_area(const Polygon& polygon) {
  double twice = 0;
  for (size_t i = 0; i < polygon.size(); i += 2) {
    const size_t next = (i + 2) % polygon.size();
    twice += polygon[i] * polygon[next + 1] - polygon[next] * polygon[i + 1];
  }
  return twice / 2;
}

/// The part of `polygon` within the convex `window`, by Sutherland and Hodgman's method.
Polygon clipped(Polygon polygon, const Polygon& window) {
  const double sense = signed_area(window) < 0 ? -1 : 1;
  for (size_t side = 0; side < window.size(); side += 2) {
    const size_t end = (side + 2) % window.size();
    const auto depth = [&](size_t i) {
      return sense * ((window[end] - window[side]) * (polygon[i + 1] - window[side + 1]) -
                      (window[end + 1] - window[side + 1]) * (polygon[i] - window[side]));
    };
    Polygon inside;
    for (size_t i = 0; i < polygon.size(); i += 2) {
      const size_t next = (i + 2) % polygon.size();
      if (depth(i) >= 0) inside.insert(inside.end(), {polygon[i], polygon[i + 1]});
      if ((depth(i) >= 0) == (depth(next) >= 0)) continue;
      const double share = depth(i) / (depth(i) - depth(next));
      inside.insert(inside.end(),
                    {std::lerp(polygon[i], polygon[next], share), std::lerp(polygon[i + 1], polygon[next + 1], share)});
    }
    polygon = std::move(inside);
  }
  return polygon;
}

int64_t visible_count(const Truth& truth) {
  int64_t count = 0;
  for (size_t i = 2; i < truth.keypoints.size(); i += 3) count += truth.keypoints[i] > 0 ? 1 : 0;
  return count;
}

double keypoint_similarity(const std::vector<double>& found, const Truth& truth) {
  // How far people's labels of each of COCO's points scatter. Other skeletons get one spread for all, as in
  // Ultralytics.
  constexpr std::array coco_spreads{.026, .025, .025, .035, .035, .079, .079, .072, .072,
                                    .062, .062, .107, .107, .087, .087, .089, .089};
  const size_t points = found.size() / 3;
  const bool has_points = visible_count(truth) > 0;
  const Box& box = truth.box;
  double sum = 0, count = 0;
  for (size_t i = 0; i < points; ++i) {
    if (has_points && truth.keypoints[3 * i + 2] <= 0) continue;
    // For an object without points, what counts is the distance from its box's surroundings.
    const auto distance = [&](size_t axis, double start, double size) {
      const double at = found[3 * i + axis];
      return has_points ? at - truth.keypoints[3 * i + axis] : at - std::clamp(at, start - size, start + 2 * size);
    };
    const double spread = 2 * (points == coco_spreads.size() ? coco_spreads[i] : 1 / static_cast<double>(points));
    const double square = std::pow(distance(0, box.x, box.width), 2) + std::pow(distance(1, box.y, box.height), 2);
    sum += std::exp(-square / (spread * spread) / (truth.area + std::numeric_limits<double>::epsilon()) / 2);
    ++count;
  }
  return sum / count;
}

/// Where each side of the polygon passes the middle of a column. COCO walks the sides on a grid five times as fine.
std::vector<uint32_t> column_crossings(const Polygon& polygon, int width, int height) {
  constexpr int fine = 5;
  // As COCO rounds, which is not to the nearest below zero.
  const auto rounded = [](double value) { return static_cast<int>(std::trunc(value + 0.5)); };
  const auto on_grid = [&](size_t i) { return rounded(fine * polygon[i % polygon.size()]); };
  std::vector<uint32_t> crossings;
  for (size_t i = 0; i < polygon.size(); i += 2) {
    std::array<int, 2> from{on_grid(i), on_grid(i + 1)}, to{on_grid(i + 2), on_grid(i + 3)};
    const size_t along = std::abs(to[0] - from[0]) >= std::abs(to[1] - from[1]) ? 0 : 1;
    if (from[along] > to[along]) std::swap(from, to);
    const int length = to[along] - from[along];
    const double slope = length > 0 ? static_cast<double>(to[1 - along] - from[1 - along]) / length : 0;
    std::array<int, 2> last{}, next{};
    for (int step = 0; step <= length; ++step, last = next) {
      next[along] = from[along] + step;
      next[1 - along] = rounded(from[1 - along] + slope * step);
      const int column = std::min(last[0], next[0]) - fine / 2;
      if (step == 0 || last[0] == next[0] || column < 0 || column % fine != 0 || column / fine >= width) continue;
      const double y = std::ceil(std::clamp((std::min(last[1], next[1]) + 0.5) / fine - 0.5, 0.0, 1.0 * height));
      crossings.push_back(static_cast<uint32_t>(column / fine) * height + static_cast<uint32_t>(y));
    }
  }
  std::ranges::sort(crossings);
  return crossings;
}

}  // namespace

double overlap_of(const Box& a, const Truth& truth) {
  const Box& b = truth.box;
  const double width = std::min(a.x + a.width, b.x + b.width) - std::max(a.x, b.x);
  const double height = std::min(a.y + a.height, b.y + b.height) - std::max(a.y, b.y);
  return width > 0 && height > 0 ? share_of(width * height, a.width * a.height, b.width * b.height, truth.is_crowd) : 0;
}

double overlap_of(Measure measure, const Prediction& prediction, const Truth& truth) {
  if (measure == Measure::keypoints) return keypoint_similarity(prediction.keypoints, truth);
  if (measure == Measure::masks && truth.mask) {
    const Mask& own = prediction.mask.value();
    return share_of(static_cast<double>(shared_pixels(own, *truth.mask)), static_cast<double>(pixel_count(own)),
                    static_cast<double>(pixel_count(*truth.mask)), truth.is_crowd);
  }
  if (measure == Measure::rotated_boxes && !truth.polygons.empty()) {
    const Polygon& other = truth.polygons[0];
    const double own = std::abs(signed_area(prediction.corners));
    return own > 0 ? share_of(std::abs(signed_area(clipped(other, prediction.corners))), own,
                              std::abs(signed_area(other)), truth.is_crowd)
                   : 0;
  }
  return overlap_of(prediction.box, truth);  // a crowd may have only its box
}

bool is_ignored(Measure measure, const Truth& truth) {
  return truth.is_crowd || (measure == Measure::keypoints && visible_count(truth) == 0);
}

Mask mask_of_polygons(const std::vector<Polygon>& polygons, int width, int height) {
  std::vector<std::pair<uint32_t, uint32_t>> runs;
  for (const Polygon& polygon : polygons) {
    const std::vector<uint32_t> counts =
        mask_from_edges(column_crossings(polygon, width, height), width, height).counts;
    uint32_t at = 0;
    for (size_t run = 0; run < counts.size(); at += counts[run++]) {
      if (run % 2 == 1) runs.emplace_back(at, at + counts[run]);
    }
  }
  std::ranges::sort(runs);
  std::vector<uint32_t> edges;
  for (const auto& [start, end] : runs) {
    if (edges.empty() || start > edges.back()) edges.insert(edges.end(), {start, end});
    edges.back() = std::max(edges.back(), end);
  }
  return mask_from_edges(std::move(edges), width, height);
}

Mask resized(const Mask& mask, int width, int height) {
  if (mask.width == width && mask.height == height) return mask;
  const std::vector<uint8_t> pixels = mask.bitmap();
  const auto source = [](int64_t at, int from, int to) { return (2 * at + 1) * from / (2 * int64_t{to}); };
  std::vector<uint32_t> edges;
  for (int x = 0; x < width; ++x) {
    for (int y = 0; y < height; ++y) {
      const uint8_t pixel = pixels[source(y, mask.height, height) * mask.width + source(x, mask.width, width)];
      if (pixel != edges.size() % 2) edges.push_back(static_cast<uint32_t>(x) * height + y);
    }
  }
  return mask_from_edges(std::move(edges), width, height);
}

}  // namespace kiln::metrics
