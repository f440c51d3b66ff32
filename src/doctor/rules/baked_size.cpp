// A picture size that is declared dynamic and traced into constants, as a YOLO head's grids often are.

#include "doctor/rules.h"

namespace kiln::doctor {

void find_baked_size(ReleaseChecker& checker) {
  const ModelIndex& model = checker.model;
  const ShapeInference& first = model.inference();
  if (!first.faults.empty() || !share_dynamic_picture(model.proto(), first.shapes, model.inferences().back().shapes))
    return;
  checker
      .report("baked-size", Severity::warning, nullptr,
              fmt::format("the picture's size is declared dynamic, but the model takes {} and none of the larger ones "
                          "that were tried",
                          describe(first.shapes)))
      .remedy("build at that size only, or export again with the grids computed from the input (YOLO: --dynamic)");
}

}  // namespace kiln::doctor
