#include "vision/suppress.h"

#include <algorithm>

namespace kiln::vision {
namespace {

float area_of(const Detection& box) { return (box.x2 - box.x1) * (box.y2 - box.y1); }

bool overlap_exceeds(const Detection& a, const Detection& b, float iou) {
  const float width = std::min(a.x2, b.x2) - std::max(a.x1, b.x1);
  const float height = std::min(a.y2, b.y2) - std::max(a.y1, b.y1);
  if (width <= 0 || height <= 0) return false;
  const float shared = width * height;
  return shared > iou * (area_of(a) + area_of(b) - shared);
}

}  // namespace

std::vector<Detection> best_boxes(std::vector<Detection> boxes, size_t count) {
  std::stable_sort(boxes.begin(), boxes.end(), [](const auto& a, const auto& b) { return a.score > b.score; });
  if (boxes.size() > count) boxes.resize(count);
  return boxes;
}

std::vector<Detection> suppress(std::vector<Detection> boxes, const DetectorOptions& options) {
  std::vector<Detection> kept;
  for (const Detection& box : best_boxes(std::move(boxes), SIZE_MAX)) {
    if (std::ssize(kept) == options.max_detections) break;
    const auto hides_box = [&](const Detection& better) {
      return (options.class_agnostic || better.class_index == box.class_index) &&
             overlap_exceeds(better, box, options.iou);
    };
    if (std::none_of(kept.begin(), kept.end(), hides_box)) kept.push_back(box);
  }
  return kept;
}

}  // namespace kiln::vision
