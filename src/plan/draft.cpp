#include "plan/draft.h"

#include <algorithm>

#include "plan/formulas.h"
#include "plan/lower.h"
#include "plan/step_views.h"
#include "plan/views.h"

namespace kiln {
namespace {

/// Finds the formula and the store that hold `use`'s view.
Use placed(Use use, const Step& step) {
  if (const auto* map = std::get_if<MapStep>(&step.work)) use.formula = &map->formula;
  if (const std::vector<Store>* stores = stores_of(step)) {
    for (const Store& store : *stores) {
      for_each_formula_view(store.formula, [&](const View& view) {
        if (&view == use.view) use = {use.step, use.view, &store.formula, &store};
      });
    }
  }
  return use;
}

/// Gives the axes of size 1 the strides that they would have if they were larger, so that a plan for one picture
/// looks like a plan for many.
void settle_strides(Step& step) {
  const auto settle = [](View& view) {
    for (int axis = view.rank(); axis-- > 0;) {
      if (view.shape[axis] == 1) view.strides[axis] = stride_outside_later_axes(view, axis);
    }
  };
  if (auto* conv = std::get_if<ConvStep>(&step.work)) settle(conv->input);
  for (Store& store : *stores_of(step)) {
    for_each_formula_view(store.formula, [](View& view) {
      for (int axis = 0; axis < view.rank(); ++axis) {
        if (view.shape[axis] == 1) view.strides[axis] = axis + 1 == view.rank() ? 1 : 0;
      }
    });
  }
}

}  // namespace

BufferId Draft::add_buffer(Buffer buffer) {
  buffers_.push_back({std::move(buffer)});
  return buffer_count() - 1;
}

StepId Draft::add(Step step, int time) {
  steps_.push_back({.time = time});
  replace(step_count() - 1, std::move(step));
  return step_count() - 1;
}

void Draft::replace(StepId id, Step step) {
  remove(id);
  for_each_read(step, [&](const View& view) { buffers_[view.buffer].readers.insert(id); });
  for_each_write(step, [&](const View& view) { buffers_[view.buffer].writers.insert(id); });
  steps_[id].step = std::move(step);
}

void Draft::remove(StepId id) {
  std::optional<Step>& step = steps_[id].step;
  if (!step) return;
  for_each_read(*step, [&](const View& view) { buffers_[view.buffer].readers.erase(id); });
  for_each_write(*step, [&](const View& view) { buffers_[view.buffer].writers.erase(id); });
  step.reset();
}

std::vector<StepId> Draft::order() const {
  std::vector<StepId> ids;
  for (StepId id = 0; id < step_count(); ++id) {
    if (steps_[id].step) ids.push_back(id);
  }
  std::sort(ids.begin(), ids.end(), [&](StepId a, StepId b) { return runs_before(a, b); });
  return ids;
}

std::vector<Use> Draft::readers(const View& view) const {
  std::vector<Use> uses;
  for (const StepId id : buffers_[view.buffer].readers) {
    for_each_read(step(id), [&](const View& read) {
      if (may_meet(read, view)) uses.push_back(placed({id, &read}, step(id)));
    });
  }
  return uses;
}

std::vector<Use> Draft::writers(const View& view) const {
  std::vector<Use> uses;
  for (const StepId id : buffers_[view.buffer].writers) {
    for_each_write(step(id), [&](const View& written) {
      if (may_meet(written, view)) uses.push_back(placed({id, &written}, step(id)));
    });
  }
  return uses;
}

bool Draft::is_unread(const View& view) const {
  bool is_read = buffer(view).kind != Buffer::Kind::scratch;
  for (const StepId id : buffers_[view.buffer].readers) {
    if (is_read) break;
    for_each_read(step(id), [&](const View& read) { is_read = is_read || may_meet(read, view); });
  }
  return !is_read;
}

void Draft::remove_unread(std::vector<View> views) {
  while (!views.empty()) {
    const View view = std::move(views.back());
    views.pop_back();
    std::set<StepId> ids;
    for (const Use& writer : writers(view)) {
      if (is_unread(*writer.view)) ids.insert(writer.step);
    }
    for (const StepId id : ids) {
      Step kept = step(id);
      if (std::vector<Store>* stores = stores_of(kept)) {
        std::erase_if(*stores, [&](const Store& store) { return is_unread(store.formula.destination); });
      }
      bool is_needed = false;
      for_each_write(kept, [&](const View& written) { is_needed = is_needed || !is_unread(written); });
      if (is_needed && get<OpStep>(id) != nullptr && get<OpStep>(id)->stores.empty()) continue;
      for_each_read(step(id), [&](const View& read) { views.push_back(read); });
      is_needed ? replace(id, std::move(kept)) : remove(id);
    }
  }
}

Plan Draft::finish() && {
  Plan plan;
  std::vector<BufferId> new_ids;
  for (BufferEntry& entry : buffers_) {
    const Buffer::Kind kind = entry.buffer.kind;
    entry.buffer.narrowed =
        kind == Buffer::Kind::scratch && entry.buffer.type == DataType::float16 && !entry.keeps_rounding;
    const auto id = static_cast<BufferId>(plan.buffers.size());
    new_ids.push_back(id);
    if (kind == Buffer::Kind::input) plan.inputs.push_back(id);
    if (kind == Buffer::Kind::output) plan.outputs.push_back(id);
    if (entry.buffer.port >= 0 || !entry.readers.empty() || !entry.writers.empty()) {
      plan.buffers.push_back(std::move(entry.buffer));
    }
  }
  for (const StepId id : order()) {
    Step& step = plan.steps.emplace_back(std::move(*steps_[id].step));
    for_each_view(step, [&](View& view) { view.buffer = new_ids[view.buffer]; });
    if (stores_of(step) != nullptr) settle_strides(step);
  }
  return plan;
}

bool suits_conv_input(const Draft& draft, const View& input, DataType operand) {
  const Buffer& buffer = draft.buffer(input);
  const auto is_forward = [&](int axis) { return input.shape[axis] == 1 || input.strides[axis] > 0; };
  if (buffer.kind == Buffer::Kind::output || !is_forward(0) || !is_forward(1) || !is_forward(2)) return false;
  if (buffer.kind == Buffer::Kind::input && input.shape[3] <= most_picture_channels) return true;
  if (is_narrow_float(operand) && buffer.type == DataType::float32) return false;
  return has_adjacent_channels(input) && has_aligned_pixels(input, buffer.type, draft.traits().pixel_alignment);
}

bool suits_attention_input(const Draft& draft, const View& input) {
  const DataType type = draft.buffer(input).type;
  const bool is_forward =
      std::all_of(input.strides.begin(), input.strides.end(), [](int64_t stride) { return stride >= 0; });
  return type == DataType::float16 && is_forward && has_adjacent_channels(input) &&
         has_aligned_pixels(input, type, draft.traits().pixel_alignment);
}

bool suits_store(const Draft& draft, const Store& store) {
  const auto is_output = [&](const View& view) { return draft.buffer(view).kind == Buffer::Kind::output; };
  return std::none_of(store.formula.operands.begin(), store.formula.operands.end(), is_output);
}

}  // namespace kiln
