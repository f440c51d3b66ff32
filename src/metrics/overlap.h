#pragma once

#include <span>
#include <vector>

#include "metrics/annotations.h"

namespace kiln::metrics {

/// What is compared.
enum class Measure { boxes, masks, keypoints, rotated_boxes };

/// Intersection over union, or for a crowd the share of the detection that lies in it.
double overlap_of(const Box& a, const Truth& truth);
/// The same for masks and for rotated boxes, whose polygons are intersected exactly. For key points, COCO's OKS.
double overlap_of(Measure measure, const Prediction& prediction, const Truth& truth);

/// Whether a detection that matches the object is neither right nor wrong.
bool is_ignored(Measure measure, const Truth& truth);

/// The union of polygons, with the very pixels that pycocotools gives them.
Mask mask_of_polygons(const std::vector<Polygon>& polygons, int width, int height);

/// By the nearest pixel.
Mask resized(const Mask& mask, int width, int height);

}  // namespace kiln::metrics
