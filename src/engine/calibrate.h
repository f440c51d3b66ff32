#pragma once

#include <deque>
#include <vector>

#include "engine/recipe.h"
#include "graph/graph.h"

namespace kiln {

/// The model's first partition as lower_to_int8() takes it.
Graph float_graph(const onnx::Model& model, const Profile& profile, const Shapes& shapes);

/// `profile` with batches of one where the model takes them. A probe holds every tensor at once, so a large batch would
/// take gigabytes.
Profile with_single_samples(const onnx::Model& model, const Profile& profile);

/// The inputs of one inference.
using Batch = std::vector<Tensor>;

/// Reads an InputSource once, and splits or stacks its samples to suit a fixed batch.
class Samples {
 public:
  Samples(const Profile& profile, const InputSource& source, bool keeps_first_few)
      : profile_(profile), source_(source), keeps_first_few_(keeps_first_few) {}

  /// Empty after the last. Throws Error where there is no sample at all, or every one is blank.
  Batch next();
  /// A few batches of one shape. Only for an object that keeps them.
  const std::vector<Batch>& first_few();

 private:
  Batch read_one();
  Batch next_part();

  const Profile& profile_;
  const InputSource& source_;
  bool keeps_first_few_;
  int64_t count_ = 0;
  bool ended_ = false, saw_content_ = false;
  std::deque<Batch> rows_;  ///< what is left of a sample that was split
  std::vector<Batch> kept_;
};

/// Runs the model on every sample, in FP32 on the CPU, so that the ranges are the same for any device.
RangeTable calibrate(const onnx::Model& model, const Profile& profile, Samples& samples, const BuildOptions& options);

}  // namespace kiln
