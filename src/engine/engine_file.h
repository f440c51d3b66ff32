#pragma once

#include <string>
#include <vector>

#include "engine/container.h"
#include "engine/recipe.h"

namespace kiln {

/// What a build found out.
struct Summary {
  ModelInfo info;
  /// Where part of the model waits for data: the outputs of the part before it, which is all that plans hold.
  std::vector<std::string> first_partition_outputs;
  Shapes data_axes;  ///< for each output, its axes whose sizes depend on the data
};

std::string encode_summary(const Summary& summary);
Summary decode_summary(std::string_view bytes);

/// The sections of format 1, as docs/engine-format.md describes them.
class EngineFile {
 public:
  /// Throws Error for a file that is damaged, or of a later format.
  explicit EngineFile(Blob file);

  const Summary& summary() const { return summary_; }
  Recipe recipe() const;
  /// Throws Error where the recipe's model is damaged.
  void check_model() const;
  /// What Backend::save() gave.
  Blob plans() const;

 private:
  Container container_;
  Summary summary_;
};

/// The file, in pieces to be written one after another. Without `with_model` it lacks the recipe's ONNX.
std::vector<Blob> pack_engine(const Summary& summary, const Recipe& recipe, Blob plans, bool with_model);

/// Differs between any two recipes that may build different engines.
std::string fingerprint(const Recipe& recipe);

}  // namespace kiln
