#pragma once

#include <filesystem>
#include <vector>

#include "heads/head_spec.h"
#include "kiln/engine.h"

namespace kiln::cli {

struct CalibrationFiles {
  std::filesystem::path folder;
  std::vector<std::filesystem::path> samples;
  /// Else a sample is a .npy file, or a folder with a .npy file for each input.
  bool are_pictures = false;
};

/// Throws Error where the folder holds no samples, or samples of two kinds.
CalibrationFiles find_calibration_files(const std::filesystem::path& folder);

/// Pictures are prepared as `detect` prepares them, and one that is blank or cannot be read is left out with a warning.
InputSource picture_source(const CalibrationFiles& files, const heads::HeadSpec& spec);
InputSource array_source(const CalibrationFiles& files, const std::vector<TensorInfo>& inputs);

}  // namespace kiln::cli
