#pragma once

#include "graph/op.h"

// Inputs: data, int32 or int64 indices, and updates, as in ONNX. Updates are applied in order. A negative index counts
// from the end; one out of range is an Error.
namespace kiln {

/// ONNX's `reduction`: how an update combines with the existing element.
enum class Merge { replace, add, multiply, max, min };

struct ScatterElements {
  int axis = 0;
  Merge merge = Merge::replace;
  KILN_OP(ScatterElements);
};

struct ScatterND {
  Merge merge = Merge::replace;
  KILN_OP(ScatterND);
};

}  // namespace kiln
