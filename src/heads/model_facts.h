#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "heads/graph_evidence.h"
#include "heads/model_inputs.h"
#include "heads/traits.h"

namespace kiln::heads {

struct Output {
  std::string name;
  DataType type = DataType::float32;
  Shape shape;
  bool varies = false;  ///< whether its shape depends on the data; it is then that for a blank picture
};

/// The evidence for how a model is to be fed and read.
class ModelFacts {
 public:
  /// Runs the model on inputs in the order of its ports.
  using Run = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

  /// `ports` have the outputs' shapes for `model_inputs.batch` pictures of the usual size, with -1 where that depends
  /// on the data. The model runs only for such shapes, or where nothing else settles a doubt.
  ModelFacts(ModelInputs model_inputs, const std::vector<TensorInfo>& ports, Metadata entries, GraphEvidence evidence,
             Run run);

  /// The outputs for a blank picture.
  const std::vector<Tensor>& probe() const;
  /// Whether a metadata entry has `word`, in any case.
  bool mentions(const std::string& key, std::string_view word) const;
  /// Whether Ultralytics' metadata says that the rows need no NMS.
  bool is_exported_as_final() const { return mentions("end2end", "true") || mentions("args", "'nms': true"); }
  /// "output0 1x84x8400, ...".
  std::string describe_outputs() const;

  ModelInputs inputs;
  std::vector<Output> outputs;
  Metadata metadata;
  GraphEvidence graph;
  /// The class names that the model's exporter wrote, or why they cannot be read.
  std::vector<std::string> names;
  std::string names_fault;

 private:
  Run run_;
  mutable std::optional<std::vector<Tensor>> probed_;
};

}  // namespace kiln::heads
