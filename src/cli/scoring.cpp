#include "cli/scoring.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "media/outline.h"

namespace kiln::cli {
namespace {

using metrics::Measure;
using metrics::Truth;

metrics::Box scaled(const metrics::Box& box, double across, double down) {
  return {box.x * across, box.y * down, box.width * across, box.height * down};
}

/// `values` start with x and y, every `step`.
void scale_points(std::vector<double>& values, size_t step, double across, double down) {
  for (size_t at = 0; at + 1 < values.size(); at += step) {
    values[at] *= across;
    values[at + 1] *= down;
  }
}

/// 2 or 3 values for each point, or 0 where there are not `count` points. A YOLO line may end in a confidence.
size_t values_for_each_point(const Truth& object, size_t count, bool is_yolo) {
  const size_t size = object.keypoints.size();
  if (size == 3 * count || (is_yolo && size == 3 * count + 1)) return 3;
  return is_yolo && size / 2 == count ? 2 : 0;
}

int whole_pixels(double size) { return static_cast<int>(std::clamp(std::round(size), 1.0, 65535.0)); }

}  // namespace

std::optional<Measure> further_measure(const DetectorTraits& traits, const metrics::Annotations& truth) {
  if (traits.task == Task::detect) return std::nullopt;
  const bool is_pose = traits.task == Task::pose, is_segmenter = traits.task == Task::segment;
  if (const std::string& fault = is_pose ? truth.keypoint_fault : truth.outline_fault; !fault.empty()) {
    throw Error(fault, "correct it, or score only boxes with --task detect");
  }
  int64_t with = 0, without = 0;
  for (const metrics::AnnotatedPicture& picture : truth.pictures) {
    for (const Truth& object : picture.objects) {
      const bool has_corners = object.polygons.size() == 1 && object.polygons[0].size() == 8;
      const bool has_it = is_pose        ? !object.keypoints.empty()
                          : is_segmenter ? object.mask || !object.polygons.empty()
                                         : has_corners;
      if (!object.is_crowd) ++(has_it ? with : without);
      if (is_pose && has_it && values_for_each_point(object, *traits.keypoint_count, truth.is_yolo) == 0) {
        throw Error(
            fmt::format("the model gives {}, and an object of {} has {} values for them",
                        counted(*traits.keypoint_count, "key point"), picture.file.string(), object.keypoints.size()),
            "score only boxes with --task detect");
      }
    }
  }
  // COCO itself has people without key points, which do not count.
  if (with > 0 && (without == 0 || is_pose))
    return is_pose ? Measure::keypoints : is_segmenter ? Measure::masks : Measure::rotated_boxes;
  log_note("only boxes are scored, since {} of the {} objects have no {}", without, with + without,
           is_pose        ? "key points"
           : is_segmenter ? "polygon or mask"
                          : "polygon of four corners");
  return std::nullopt;
}

Truth ready_to_score(Truth object, const metrics::Annotations& truth, const ScoringSize& size,
                     std::optional<Measure> measure, int keypoint_count) {
  if (measure == Measure::keypoints && values_for_each_point(object, keypoint_count, truth.is_yolo) == 2) {
    std::vector<double> triples;
    for (size_t at = 0; at + 1 < object.keypoints.size(); at += 2) {
      const double x = object.keypoints[at], y = object.keypoints[at + 1];
      triples.insert(triples.end(), {x, y, x > 0 || y > 0 ? 1.0 : 0.0});
    }
    object.keypoints = triples;
  }
  if (truth.is_yolo) {
    object.box = scaled(object.box, size.width, size.height);
    for (metrics::Polygon& polygon : object.polygons) scale_points(polygon, 2, size.width, size.height);
    scale_points(object.keypoints, 3, size.width, size.height);
  }
  constexpr double usual_share = 0.53;  // of its box that a person covers, as Ultralytics takes it
  if (object.area == 0) object.area = usual_share * object.box.width * object.box.height;
  if (measure == Measure::masks) {
    const int width = whole_pixels(size.width), height = whole_pixels(size.height);
    if (object.mask) object.mask = metrics::resized(*object.mask, width, height);
    if (!object.polygons.empty()) object.mask = metrics::mask_of_polygons(object.polygons, width, height);
  }
  return object;
}

metrics::Prediction prediction_of(const Detection& object, int64_t category, const ScoringSize& size) {
  const double across = size.width / size.picture_width, down = size.height / size.picture_height;
  const metrics::Box box{object.x1, object.y1, double{object.x2} - object.x1, double{object.y2} - object.y1};
  metrics::Prediction prediction{category, scaled(box, across, down), object.score};
  if (object.mask)
    prediction.mask = metrics::resized(*object.mask, whole_pixels(size.width), whole_pixels(size.height));
  for (const Keypoint& point : object.keypoints) {
    prediction.keypoints.insert(prediction.keypoints.end(), {point.x * across, point.y * down, point.score});
  }
  if (object.rotated) {
    for (const media::Point corner : media::corners_of(*object.rotated)) {
      prediction.corners.insert(prediction.corners.end(), {corner.x * across, corner.y * down});
    }
  }
  return prediction;
}

}  // namespace kiln::cli
