#pragma once

#include <optional>

#include "ops/import.h"

// Shape inference runs on the importer, which stops at a type that Kiln lacks and at whatever depends on the data.
// These functions put something in its place, so that inference can go on.
namespace kiln::edit {

/// The model with a type that Kiln has in place of each that it lacks, and zeros for the constants of such a type.
/// Its nodes keep their places, and further ones may follow. Nothing where no type is lacking.
std::optional<onnx::Model> with_supported_types(const onnx::Model& model);

/// What to assume where the data would decide.
struct Assumption {
  int64_t selected = 1;    ///< the items that the first NonZero or NonMaxSuppression gives; the next gives one more
  bool takes_then = true;  ///< the branch of an If
};

/// `inference`, with the tensors inside subgraphs and those that follow NonZero, NonMaxSuppression and If.
/// Nothing for a model without such nodes.
std::optional<ShapeInference> infer_past_data(const onnx::Model& model, const ShapeInference& inference,
                                              Assumption assumption);

}  // namespace kiln::edit
