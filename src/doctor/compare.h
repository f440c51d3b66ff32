#pragma once

#include "doctor/names.h"
#include "edit/model_index.h"
#include "kiln/doctor.h"

namespace kiln::doctor {

/// Runs both models through the reference evaluator, at each set of shapes that `fixed` was inferred at, and compares
/// the tensors `outputs`. With `by_picture`, the original runs on one batch of the first set's size at a time. Where a
/// model cannot run, says so in the log and leaves the comparison out.
std::vector<Comparison> compare(const onnx::Model& original, const ModelIndex& fixed, const Names& outputs,
                                bool by_picture);

}  // namespace kiln::doctor
