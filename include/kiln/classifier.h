#pragma once

#include <string>
#include <vector>

#include "kiln/detector.h"

namespace kiln {

/// Names what whole frames show. One classifier serves one thread at a time.
class KILN_API Classifier {
 public:
  /// Gives the `top` best classes. Throws Error, naming the trait to set, where nothing says what the model expects.
  explicit Classifier(const Engine& engine, int top = 5, const DetectorTraits& traits = {});

  /// Each frame's classes, best first. The frames and the stream are as for Detector::detect().
  std::vector<std::vector<ClassScore>> classify(const std::vector<Frame>& frames, void* stream = nullptr);

  std::string label(int class_index) const { return detector_.label(class_index); }
  const DetectorTraits& traits() const { return detector_.traits(); }
  int max_batch() const { return detector_.max_batch(); }

 private:
  Detector detector_;
};

}  // namespace kiln
