#include "plan/lower.h"

#include "plan/custom_steps.h"
#include "plan/phases.h"

namespace kiln {

Plan make_plan(const Graph& graph, const PlanTraits& traits) {
  Draft draft =
      traits.splits_upsampling ? translate(split_upsampling(graph, traits), traits) : translate(graph, traits);
  elide_copies(draft);
  for (const Inlining inlining : {Inlining::cautious, Inlining::bold}) {
    inline_maps(draft, inlining);
    while (sink_maps(draft) && inline_maps(draft, inlining)) {
    }
  }
  elide_copies(draft);
  order_channels(draft);
  merge_maps(draft);
  merge_siblings(draft);
  trim_buffers(draft);
  if (traits.coarse_operands_from > 0) read_coarsely(draft);
  Plan plan = std::move(draft).finish();
  make_custom_operands_dense(plan);
  return plan;
}

}  // namespace kiln
