#include <algorithm>

#include "ops/resample.h"
#include "plan/overlap.h"
#include "plan/phases.h"
#include "plan/views.h"

namespace kiln {
namespace {

bool doubles_pixels(const OpStep& step) {
  const auto* resample = step.op.as<Resample>();
  if (resample == nullptr || resample->axes.size() != 2 || step.inputs[0].rank() != 4) return false;
  return std::ranges::all_of(resample->axes, [&](const AxisTaps& taps) {
    bool doubles = taps.axis >= 2 && taps.indices.shape() == Shape{2 * step.inputs[0].shape[taps.axis], 1};
    for (int64_t i = 0; doubles && i < taps.indices.count(); ++i) doubles = taps.indices.data<int32_t>()[i] == i / 2;
    return doubles;
  });
}

/// [N, C, H, W] as a store sees it.
View as_operand(const View& view) {
  const Shape &shape = view.shape, &strides = view.strides;
  return {view.buffer,
          view.offset,
          {shape[0], shape[2], shape[3], 1, shape[1]},
          {strides[0], strides[2], strides[3], 0, strides[1]}};
}

}  // namespace

void read_coarsely(Draft& draft) {
  for (const StepId id : draft.order()) {
    const auto* step = draft.get<OpStep>(id);
    if (step == nullptr || !doubles_pixels(*step)) continue;
    const View small = as_operand(step->inputs[0]), large = as_operand(step->outputs[0]);
    if (draft.buffer(large).kind != Buffer::Kind::scratch || draft.buffer(small).kind != Buffer::Kind::scratch ||
        large.strides.back() != 1)
      continue;
    // The channels of `large` that a view is.
    const auto part_of = [&](const View& whole, const View& view) {
      return narrowed(whole, 4, view.offset - large.offset, view.shape.back());
    };
    const std::vector<Use> uses = draft.readers(large);
    const bool all_are_operands = std::ranges::all_of(uses, [&](const Use& use) {
      const int64_t first = use.view->offset - large.offset;
      return use.store != nullptr && draft.get<ConvStep>(use.step) != nullptr && first >= 0 &&
             first + use.view->shape.back() <= large.shape.back() &&
             are_equivalent(*use.view, part_of(large, *use.view));
    });
    if (!all_are_operands) continue;
    std::set<StepId> readers;
    for (const Use& use : uses) readers.insert(use.step);
    for (const StepId reader : readers) {
      Step changed = draft.step(reader);
      for (Store& store : *stores_of(changed)) {
        for (View& operand : store.formula.operands) {
          if (may_meet(operand, large)) operand = part_of(small, operand);
        }
      }
      draft.replace(reader, std::move(changed));
    }
    draft.remove(id);
  }
}

}  // namespace kiln
