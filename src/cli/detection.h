#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/model_options.h"
#include "media/read_ahead.h"
#include "vision/built_in_nms.h"

namespace kiln::cli {

struct BatchDetector {
  /// A picture that could not be read has no detections.
  using Take = std::function<void(media::LoadedPicture&, const std::vector<Detection>&)>;

  /// Calls `take` for each file in order, under a progress bar.
  void detect_files(std::vector<std::filesystem::path> files, const Take& take);

  Detector detector;
  int batch = 1;
  float wanted_confidence = 0;  ///< before it yielded to the model's own NMS
};

/// The options that `detect` and `eval` share.
class DetectionOptions {
 public:
  void declare(Options& options);
  BatchDetector open();

  ModelOptions model;

 private:
  void open_batch_axis();
  vision::Thresholds take_thresholds();

  std::vector<std::string> classes_;
  int batch_ = 0;
  DetectorOptions defaults_;
};

}  // namespace kiln::cli
