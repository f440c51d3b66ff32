#pragma once

#include <string>
#include <vector>

#include "cli/json.h"
#include "media/draw.h"

// The forms in which `detect` and `classify` write what they found.
namespace kiln::cli {

using Objects = std::vector<media::LabelledBox>;

/// COCO's run-length object.
Json mask_json(const Mask& mask);

Json objects_json(const Objects& objects, Task task);
/// Several lines, of which the first starts with `place`.
std::string objects_text(const std::string& place, const Objects& objects, Task task);

/// A YOLO label file: a line for each object, in fractions of the picture.
std::string yolo_labels(const Objects& objects, int width, int height, bool with_scores);

}  // namespace kiln::cli
