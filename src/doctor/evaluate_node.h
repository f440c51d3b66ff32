#pragma once

#include "doctor/names.h"

namespace kiln::doctor {

/// The reference evaluation of one node's first output, on `inputs` in place of its own. A null input is absent.
Tensor evaluate_node(Node node, int64_t opset, const std::vector<Tensor>& inputs);

}  // namespace kiln::doctor
