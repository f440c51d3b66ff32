#pragma once

#include <filesystem>
#include <vector>

#include "kiln/detector.h"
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
/// Throws Error where `traits` have neither a head nor the levels that the model takes.
InputSource calibration_source(const CalibrationFiles& files, const std::vector<TensorInfo>& inputs,
                               const DetectorTraits& traits);

}  // namespace kiln::cli
