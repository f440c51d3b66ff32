// Gives elements another place in memory, for all the steps that touch them.

#include <algorithm>
#include <map>

#include "ops/attention.h"
#include "plan/formulas.h"
#include "plan/phases.h"
#include "plan/step_views.h"
#include "plan/views.h"

namespace kiln {
namespace {

/// Where `copy` puts the elements of `view`. Nothing unless it takes them all, and strides can say where they go.
std::optional<View> after_copy(const View& view, const Formula& copy) {
  const std::optional<Overlap> overlap = locate(view, copy.operands[0]);
  if (!overlap || overlap->count != view.count()) return std::nullopt;
  std::optional<View> moved = restored(rebased(copy.destination, overlap->second), overlap->first, view.shape);
  for (int axis = 0; moved && axis < view.rank(); ++axis) {
    if (view.shape[axis] == 1) moved->strides[axis] = view.strides[axis];
  }
  return moved;
}

/// Whether `step` runs as well as `old`, of which it has some views moved.
bool can_run(const Draft& draft, const Step& step, const Step& old) {
  const std::vector<Store>* stores = stores_of(step);
  if (stores == nullptr) return true;
  if (!std::all_of(stores->begin(), stores->end(), [&](const Store& store) { return suits_store(draft, store); }))
    return false;
  if (const auto* conv = std::get_if<ConvStep>(&step.work)) return suits_conv_input(draft, conv->input, conv->operand);
  const auto &now = std::get<OpStep>(step.work), &before = std::get<OpStep>(old.work);
  for (size_t i = 0; i < 3 && now.op.as<Attention>() != nullptr; ++i) {
    if (suits_attention_input(draft, before.inputs[i]) && !suits_attention_input(draft, now.inputs[i])) return false;
  }
  return true;
}

/// Whether the copy fills one column of a narrow table, such as a box's width, with what only maps touch.
bool fills_column(const Draft& draft, const Formula& copy) {
  constexpr int64_t most_columns = 8;
  const View &from = copy.operands[0], &to = copy.destination;
  const auto all_maps = [&](const std::vector<Use>& uses) {
    return std::all_of(uses.begin(), uses.end(), [&](const Use& use) { return draft.get<MapStep>(use.step); });
  };
  return to.shape.back() == to.count() && from.strides.back() == 1 && to.strides.back() <= most_columns &&
         all_maps(draft.writers(from)) && all_maps(draft.readers(from));
}

/// `copy` is coalesced. Kernels rely on neighbours in memory, so a copy that transposes them must stay a step.
bool may_elide(const Draft& draft, const Formula& copy) {
  const View& from = copy.operands[0];
  const View& to = copy.destination;
  const bool keeps_neighbours = from.count() == 1 || (from.strides.back() == 1 && to.strides.back() == 1);
  return draft.buffer(from).kind == Buffer::Kind::scratch && draft.buffer(from).type == draft.buffer(to).type &&
         distinct_count(from) == from.count() && (keeps_neighbours || fills_column(draft, copy));
}

/// Moves the elements that `copy` reads to where it writes them, in every step but `id`. False where one cannot follow.
bool relocate(Draft& draft, const Formula& copy, StepId id = -1) {
  const View& from = copy.operands[0];
  std::map<StepId, Step> changed;
  for (const std::vector<Use>& uses : {draft.writers(from), draft.readers(from)}) {
    for (const Use& use : uses) {
      if (use.step != id) changed.try_emplace(use.step, draft.step(use.step));
    }
  }
  for (auto& [other, step] : changed) {
    bool fits = true;
    for_each_view(step, [&](View& view) {
      if (!fits || !may_meet(view, from)) return;
      const std::optional<View> moved = after_copy(view, copy);
      fits = moved.has_value();
      if (moved) view = *moved;
    });
    if (!fits || !can_run(draft, step, draft.step(other))) return false;
  }
  if (draft.keeps_rounding(from)) draft.keep_rounding(copy.destination);
  for (auto& [other, step] : changed) draft.replace(other, std::move(step));
  return true;
}

/// The view that reads the most elements of a buffer.
View widest_read(const Draft& draft, const View& whole) {
  View widest{.shape = {0}, .strides = {0}};
  for (const Use& reader : draft.readers(whole)) {
    if (distinct_count(*reader.view) > distinct_count(widest)) widest = *reader.view;
  }
  return widest;
}

}  // namespace

void elide_copies(Draft& draft) {
  for (const StepId id : draft.order()) {
    const auto* map = draft.get<MapStep>(id);
    if (map == nullptr || !is_copy(map->formula)) continue;
    const Formula copy = coalesced(map->formula, map->formula.operands[0]);
    if (may_elide(draft, copy) && relocate(draft, copy, id)) draft.remove(id);
  }
}

void join_buffers(Draft& draft, StepId id) {
  const std::vector<Store> stores = draft.get<ConvStep>(id)->stores;
  const Buffer& first = draft.buffer(stores[0].formula.destination);
  int64_t channels = 0;
  for (const Store& store : stores) {
    const View& view = store.formula.destination;
    const Buffer& buffer = draft.buffer(view);
    const bool fills_buffer = buffer.kind == Buffer::Kind::scratch &&
                              are_equivalent(view, dense_view(view.buffer, view.shape)) &&
                              view.count() == element_count(buffer.shape);
    if (!fills_buffer || store.formula.code.size() > 1 || store.blocks > 1 || store.first != channels) return;
    if (buffer.type != first.type || draft.keeps_rounding(view) || view.shape.back() % 8 != 0) return;
    channels += view.shape.back();
  }
  Shape shape = stores[0].formula.destination.shape;
  shape.back() = channels;
  const View whole = dense_view(draft.add_buffer({.type = first.type, .shape = shape}), shape);
  for (const Store& store : stores) {
    const View& from = store.formula.destination;
    relocate(draft, coalesced({.operands = {from},
                               .destination = narrowed(whole, from.rank() - 1, store.first, from.shape.back())},
                              from));
  }
}

void trim_buffers(Draft& draft) {
  for (BufferId id = draft.buffer_count(); id-- > 0;) {
    const Buffer& buffer = draft.buffer({id});
    if (buffer.kind != Buffer::Kind::scratch) continue;
    const View whole = dense_view(id, {element_count(buffer.shape)});
    const View used = widest_read(draft, whole);
    if (used.count() == 0 || used.count() != distinct_count(used) || used.count() == whole.count()) continue;
    int64_t written = 0;
    for (const Use& writer : draft.writers(whole)) written += writer.view->count();
    if (written != used.count()) continue;
    const AxisOrder order = memory_order(used);
    const BufferId smaller = draft.add_buffer({.type = buffer.type, .shape = permuted(used.shape, order)});
    relocate(draft, coalesced({.operands = {used}, .destination = dense_view(smaller, used.shape, order)}, used));
  }
}

}  // namespace kiln
