#include "repair/before_build.h"

#include "base/log.h"
#include "onnx/functions.h"
#include "repair/repair_loop.h"

namespace kiln::repair {
namespace {

std::string at_its_node(const Finding& finding) {
  return fmt::format("node \"{}\": {}", finding.node, finding.message);
}

}  // namespace

bool repair_before_build(onnx::Model& model, const std::map<std::string, Shape>& shapes, bool strict) {
  onnx::Model flat = model;
  onnx::inline_functions(flat);
  RepairLoop loop(std::move(flat), shapes);
  loop.run({find_bad_scales, find_squeezed_constants});
  if (!loop.remaining().empty()) throw Error(at_its_node(loop.remaining()[0]), loop.remaining()[0].remedy);
  for (const Finding& finding : loop.repaired()) {
    if (strict) throw Error(at_its_node(finding), "leave out --strict, or run `kiln fix`, to " + finding.remedy);
    log_warning("{}; repaired: {}", at_its_node(finding), finding.remedy);
  }
  if (loop.has_changed()) model = loop.model().proto();
  return loop.has_changed();
}

}  // namespace kiln::repair
