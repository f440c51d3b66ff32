#pragma once

#include <filesystem>

#include "metrics/annotations.h"

namespace kiln::cli {

/// `annotations` is a COCO instances file, a folder of YOLO label files, or a data set's YAML file. The last names its
/// own pictures, so `images` may then be empty. Throws Error where there is nothing to score.
metrics::Annotations read_data_set(const std::filesystem::path& annotations, const std::filesystem::path& images);

}  // namespace kiln::cli
