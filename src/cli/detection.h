#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/model_options.h"
#include "media/read_ahead.h"

namespace kiln::cli {

struct BatchDetector {
  /// A picture that could not be read has no detections.
  using Take = std::function<void(media::LoadedPicture&, const std::vector<Detection>&)>;

  /// Calls `take` for each file in order, under a progress bar.
  void detect_files(std::vector<std::filesystem::path> files, const Take& take);
  /// The engine, and with `may_spread` its copies on other GPUs, up to one for each source.
  std::vector<Engine> engines_for(int64_t sources) const;

  Engine engine;
  DetectorOptions options;
  Detector detector;
  int batch = 1;
  float wanted_confidence = 0;  ///< before it yielded to the model's own NMS
  bool has_own_nms = false;
  bool may_spread = false;  ///< whether the device was left to Kiln
};

/// The options that `detect`, `classify` and `eval` share.
class DetectionOptions {
 public:
  void declare(Options& options, ModelOptions::Use use = ModelOptions::Use::detect);
  BatchDetector open();

  ModelOptions model;

 private:
  void open_batch_axis();

  std::vector<std::string> classes_;
  int batch_ = 0;
};

}  // namespace kiln::cli
