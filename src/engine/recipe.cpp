#include "engine/recipe.h"

#include <algorithm>

#include "onnx/file.h"
#include "ops/linear_input.h"

namespace kiln {

onnx::Model Recipe::read_model() const {
  if (!onnx) throw Error("the engine was saved without its recipe", "start from the ONNX file");
  return onnx::read(onnx());
}

Ranges Recipe::whole_ranges() const {
  Ranges wholes;
  for (const auto& [name, range] : ranges) {
    if (range.whole > 0) wholes.try_emplace(tensor_behind(name), range.whole);
  }
  return wholes;
}

std::vector<Shapes> Recipe::tuned_shapes() const {
  if (profiles.empty()) return kiln::tuned_shapes(inputs);
  std::vector<Shapes> distinct;
  for (const Profile& profile : profiles) {
    for (Shapes& shapes : kiln::tuned_shapes(profile)) {
      if (std::ranges::count(distinct, shapes) == 0) distinct.push_back(std::move(shapes));
    }
  }
  return distinct;
}

}  // namespace kiln
