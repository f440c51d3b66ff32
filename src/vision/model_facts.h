#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "kiln/engine.h"
#include "vision/frame.h"
#include "vision/traits.h"

namespace kiln::vision {

/// The evidence for how a model's outputs are to be read.
struct ModelFacts {
  Size input;
  int batch = 1;
  /// At that input; -1 where a size depends on the data.
  std::vector<TensorInfo> outputs;
  Metadata metadata;
  /// The class names that the model's exporter wrote.
  std::vector<std::string> names;
  /// Runs the model on a blank picture.
  std::function<std::vector<Tensor>()> probe;

  /// Sizes that follow NMS are all unknown before a run. This fills in those that do not count the boxes.
  void probe_open_sizes();

  /// The first output with a row or a column for each box. Throws Error if there is none.
  size_t table_output() const;
  /// Whether the outputs are a count, boxes, scores and classes.
  bool ends_in_nms_plugin() const;
  /// The count of mask prototypes that a segmenter gives beside its boxes, or 0.
  int64_t mask_count() const;
  /// "output0 1x84x8400, ...".
  std::string describe_outputs() const;
};

/// The `names` of Ultralytics' exports. Throws Error where they cannot be read and no labels are `given`.
std::vector<std::string> exported_names(const Metadata& metadata, const std::vector<std::string>& given);

}  // namespace kiln::vision
