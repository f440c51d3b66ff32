#include "media/outline.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

namespace kiln::media {
namespace {

using Loop = std::vector<Point>;
using Corner = std::pair<int, int>;

/// The sides of pixels that part the mask from the rest, each from a corner to the next with the mask on its right.
std::multimap<Corner, Corner> boundary_of(const Mask& mask) {
  const std::vector<uint8_t> pixels = mask.bitmap();
  const auto is_outside = [&](int x, int y) {
    return x < 0 || y < 0 || x >= mask.width || y >= mask.height ||
           pixels[static_cast<size_t>(y) * mask.width + x] == 0;
  };
  std::multimap<Corner, Corner> sides;
  mask.for_each_pixel([&](int x, int y) {
    if (is_outside(x, y - 1)) sides.insert({{x, y}, {x + 1, y}});
    if (is_outside(x + 1, y)) sides.insert({{x + 1, y}, {x + 1, y + 1}});
    if (is_outside(x, y + 1)) sides.insert({{x + 1, y + 1}, {x, y + 1}});
    if (is_outside(x - 1, y)) sides.insert({{x, y + 1}, {x, y}});
  });
  return sides;
}

/// Negative for a hole.
double area_of(const Loop& loop) {
  double twice = 0;
  for (size_t i = 1; i < loop.size(); ++i) twice += loop[i - 1].x * loop[i].y - loop[i].x * loop[i - 1].y;
  return twice / 2;
}

/// By Douglas and Peucker's method. The loop's last point repeats its first, and the result's does not.
Loop simplified(const Loop& loop) {
  constexpr double tolerance = 0.75;
  Loop kept;
  for (std::vector<std::span<const Point>> pending{loop}; !pending.empty();) {
    const std::span run = pending.back();
    pending.pop_back();
    const auto distance = [&](Point point) { return distance_to_segment(point, run.front(), run.back()); };
    const auto farthest = std::ranges::max_element(run, {}, distance);
    if (distance(*farthest) <= tolerance) {
      kept.push_back(run.front());
    } else {
      pending.emplace_back(farthest, run.end());
      pending.emplace_back(run.begin(), farthest + 1);
    }
  }
  return kept.size() >= 3 ? kept : Loop(loop.begin(), loop.end() - 1);
}

/// Goes from `outline` to `part` where they are nearest, around that, and back.
void join(Loop& outline, Loop part) {
  double least = INFINITY;
  std::ptrdiff_t from = 0, to = 0;
  for (std::ptrdiff_t i = 0; i < std::ssize(outline); ++i) {
    for (std::ptrdiff_t j = 0; j < std::ssize(part); ++j) {
      const double distance = std::hypot(outline[i].x - part[j].x, outline[i].y - part[j].y);
      if (distance < least) std::tie(least, from, to) = std::tuple(distance, i, j);
    }
  }
  std::rotate(part.begin(), part.begin() + to, part.end());
  part.insert(part.end(), {part.front(), outline[from]});
  outline.insert(outline.begin() + from + 1, part.begin(), part.end());
}

}  // namespace

std::array<Point, 4> corners_of(const RotatedBox& box) {
  const double cosine = std::cos(box.angle) / 2, sine = std::sin(box.angle) / 2;
  const auto corner = [&](double along, double across) {
    return Point{box.x + along * cosine - across * sine, box.y + along * sine + across * cosine};
  };
  return {corner(box.width, box.height), corner(box.width, -box.height), corner(-box.width, -box.height),
          corner(-box.width, box.height)};
}

double distance_to_segment(Point point, Point a, Point b) {
  const double x = b.x - a.x, y = b.y - a.y, square = x * x + y * y;
  const double share = square > 0 ? std::clamp(((point.x - a.x) * x + (point.y - a.y) * y) / square, 0.0, 1.0) : 0;
  return std::hypot(point.x - a.x - share * x, point.y - a.y - share * y);
}

std::vector<Point> outline_of(const Mask& mask) {
  std::vector<Loop> loops;
  for (std::multimap<Corner, Corner> sides = boundary_of(mask); !sides.empty();) {
    Corner at = sides.begin()->first;
    Loop loop{{1.0 * at.first, 1.0 * at.second}};
    for (auto side = sides.begin(); side != sides.end(); side = sides.find(at)) {
      at = side->second;
      sides.erase(side);
      loop.push_back({1.0 * at.first, 1.0 * at.second});
    }
    if (area_of(loop) > 0) loops.push_back(std::move(loop));
  }
  if (loops.empty()) return {};
  std::ranges::sort(loops, std::greater(), area_of);
  // Specks would each add a line across the picture.
  constexpr double least_share = 0.005;
  const double least_area = least_share * area_of(loops[0]);
  Loop outline = simplified(loops[0]);
  for (size_t i = 1; i < loops.size() && area_of(loops[i]) >= least_area; ++i) join(outline, simplified(loops[i]));
  return outline;
}

}  // namespace kiln::media
