#pragma once

#include <string>
#include <vector>

#include "engine/recipe.h"
#include "kiln/tensorrt.h"

namespace kiln::trt {

/// Gives a recipe's inputs and outputs the types and formats of the ports that have their names, by nodes around the
/// model. One whose type is not set gets that of the release. Floats that become INT8 are quantized, by the range that
/// the model, the recipe or `ranges` has for them.
void adapt_ports(Recipe& recipe, const std::vector<Port>& ports, const Ranges& ranges, int release);

}  // namespace kiln::trt
