#pragma once

#include <map>
#include <string>
#include <vector>

#include "ops/import.h"

// Shape inference needs a number for every dynamic size. These functions choose the numbers.
namespace kiln::edit {

using Shapes = std::map<std::string, Shape>;

struct ShapeHints {
  Shapes given;       ///< by input name, or "" for the only input
  int64_t batch = 1;  ///< the first to try, where the batch is dynamic and not given
};

/// Whether an input has a dynamic size, and no shape in `given`.
bool needs_guess(const onnx::Model& model, const Shapes& given);

/// At the given shapes; dynamic sizes are those, among the usual ones, at which import gets furthest.
ShapeInference infer_at_usual_shapes(const onnx::Model& model, const ShapeHints& options);

/// Differs from `first` in as many dynamic sizes as the model accepts. Nothing where it accepts no change.
std::optional<ShapeInference> infer_at_other_shapes(const onnx::Model& model, const ShapeInference& first);

/// At the smallest dynamic sizes that the model accepts, of a few below those of `first`. Nothing where it accepts
/// none.
std::optional<ShapeInference> infer_at_small_shapes(const onnx::Model& model, const ShapeInference& first);

/// `shapes` with `batch` on each input's first axis, where that is a dynamic batch.
Shapes with_batch(const onnx::Model& model, Shapes shapes, int64_t batch);

/// Whether the model has a dynamic height or width, and both sets of shapes give it the same size.
bool share_dynamic_picture(const onnx::Model& model, const Shapes& a, const Shapes& b);

/// "images=1x3x640x640".
std::string describe(const Shapes& shapes);

}  // namespace kiln::edit
