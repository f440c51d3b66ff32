#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "onnx/model.h"

namespace kiln::onnx {

/// Aligned weights stay in `file`; the rest are copied once. External weights must lie inside `folder`, and are
/// refused where there is none. For what is no ONNX model, the Error says what it is instead.
Model read(const Blob& file, const std::optional<std::filesystem::path>& folder = std::nullopt);

/// read(), with the file's name ahead of any Error.
Model load(const std::filesystem::path& path);

/// `path`, and the files of its external weights as far as it is a model that can be read.
std::vector<std::filesystem::path> files_of(const std::filesystem::path& path);

/// A file that stands alone: weights that were external are written inline.
std::string write(const Model& model);

}  // namespace kiln::onnx
