#pragma once

#include <string>
#include <vector>

#include "media/picture.h"

namespace kiln::media {

struct LabelledBox {
  Detection box;
  std::string label;
};

inline bool is_visible(const Keypoint& point) { return point.score >= 0.5F; }

/// Draws each object in the colour of its track or class: its box, label and score, and its mask or visible key points.
/// The first ends up on top.
void draw_boxes(Picture& picture, const std::vector<LabelledBox>& boxes);

}  // namespace kiln::media
