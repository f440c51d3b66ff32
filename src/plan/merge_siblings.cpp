#include <algorithm>
#include <tuple>

#include "graph/graph.h"
#include "plan/formulas.h"
#include "plan/phases.h"
#include "plan/stores.h"
#include "plan/views.h"

namespace kiln {
namespace {

/// Blocks divide all the channels, so a convolution with them cannot gain more.
bool can_merge(const ConvStep& conv) {
  return conv.groups == 1 &&
         std::all_of(conv.stores.begin(), conv.stores.end(), [](const Store& store) { return store.blocks == 1; });
}

/// Whether all that the stores of `conv` read is written before step `time`.
bool is_ready_at(const Draft& draft, const ConvStep& conv, StepId time) {
  for (const Store& store : conv.stores) {
    for (const View& operand : store.formula.operands) {
      for (const Use& writer : draft.writers(operand)) {
        if (!draft.runs_before(writer.step, time)) return false;
      }
    }
  }
  return true;
}

/// `first`, and the later convolutions that can join it.
std::vector<StepId> family_of(const Draft& draft, StepId first) {
  const ConvStep& conv = *draft.get<ConvStep>(first);
  std::vector<StepId> family = {first};
  int64_t filters = filter_count(conv);
  for (const Use& reader : draft.readers(conv.input)) {
    const auto* other = draft.get<ConvStep>(reader.step);
    if (other == nullptr || reader.view != &other->input || !draft.runs_before(first, reader.step)) continue;
    const bool is_alike = are_equivalent(other->input, conv.input) && other->window == conv.window &&
                          other->input_zero == conv.input_zero && other->operand == conv.operand;
    const bool fits = filters + filter_count(*other) <= draft.traits().merge_siblings_below;
    if (!is_alike || !fits || !can_merge(*other) || !is_ready_at(draft, *other, first)) continue;
    filters += filter_count(*other);
    family.push_back(reader.step);
  }
  return family;
}

Step merged(const Draft& draft, std::vector<StepId> family) {
  // Whole vectors of channels come first, to stay aligned. Results that lie side by side stay in that order.
  constexpr int64_t vector_width = 8;
  const auto rank_of = [&](StepId id) {
    const ConvStep& conv = *draft.get<ConvStep>(id);
    const View& destination = conv.stores[0].formula.destination;
    return std::tuple(filter_count(conv) % vector_width != 0, destination.buffer, destination.offset);
  };
  std::sort(family.begin(), family.end(), [&](StepId a, StepId b) { return rank_of(a) < rank_of(b); });
  const auto stacked = [&](Tensor ConvStep::* member) {
    std::vector<Tensor> parts;
    parts.reserve(family.size());
    for (const StepId id : family) parts.push_back(draft.get<ConvStep>(id)->*member);
    return parts[0] ? Op(Concat{0}).eval(parts)[0] : Tensor();
  };

  ConvStep conv = *draft.get<ConvStep>(family[0]);
  conv.weights = stacked(&ConvStep::weights);
  conv.bias = stacked(&ConvStep::bias);
  conv.scale = stacked(&ConvStep::scale);
  conv.stores.clear();
  std::vector<std::string> sources;
  int64_t first = 0;
  for (const StepId id : family) {
    const ConvStep& part = *draft.get<ConvStep>(id);
    for (const Store& store : part.stores) conv.stores.push_back({1, first + store.first, store.formula});
    first += filter_count(part);
    add_sources(sources, draft.step(id).sources);
  }
  return {std::move(conv), std::move(sources)};
}

/// Whether `next` goes on along the channels where `view` ends.
bool continues(const View& view, const View& next) {
  const int64_t taken = view.shape[store_channel_axis];
  return taken > 1 && are_equivalent(narrowed(view, store_channel_axis, taken, next.shape[store_channel_axis]), next);
}

bool continues(const Store& store, const Store& next) {
  const Formula& a = store.formula;
  const Formula& b = next.formula;
  const auto views_continue = [](const View& x, const View& y) { return continues(x, y); };
  return store.blocks == next.blocks && store.first + a.destination.shape[store_channel_axis] == next.first &&
         a.code == b.code && continues(a.destination, b.destination) &&
         std::equal(a.operands.begin(), a.operands.end(), b.operands.begin(), b.operands.end(), views_continue);
}

void join_stores(std::vector<Store>& stores) {
  std::stable_sort(stores.begin(), stores.end(), [](const Store& a, const Store& b) { return a.first < b.first; });
  std::vector<Store> joined;
  for (Store& next : stores) {
    const auto last = std::find_if(joined.begin(), joined.end(), [&](const Store& s) { return continues(s, next); });
    if (last == joined.end()) {
      joined.push_back(std::move(next));
      continue;
    }
    const int64_t more = next.formula.destination.shape[store_channel_axis];
    for_each_formula_view(last->formula, [&](View& view) { view.shape[store_channel_axis] += more; });
  }
  stores = std::move(joined);
}

}  // namespace

void merge_siblings(Draft& draft) {
  for (const StepId id : draft.order()) {
    const auto* conv = draft.get<ConvStep>(id);
    if (conv == nullptr) continue;
    const std::vector<StepId> family = can_merge(*conv) ? family_of(draft, id) : std::vector{id};
    if (family.size() > 1) {
      Step step = merged(draft, family);
      for (const StepId member : family) draft.remove(member);
      draft.replace(id, std::move(step));
      join_buffers(draft, id);
    }
    Step step = draft.step(id);
    join_stores(*stores_of(step));
    draft.replace(id, std::move(step));
  }
}

}  // namespace kiln
