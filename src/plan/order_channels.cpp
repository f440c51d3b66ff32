// A channel shuffle that has sunk into convolutions scatters their results. The order of the channels between two
// convolutions is free, though: here the weights are reordered so that each store takes and writes neighbours.

#include <algorithm>
#include <map>
#include <numeric>

#include "ops/gather.h"
#include "plan/formulas.h"
#include "plan/phases.h"
#include "plan/stores.h"
#include "plan/views.h"

namespace kiln {
namespace {

/// For each new place, the channel that goes there.
using ChannelOrder = std::vector<int64_t>;

Tensor reordered(const Tensor& tensor, int axis, const ChannelOrder& order) {
  if (!tensor) return tensor;
  return Op(Gather{axis}).eval(std::vector{tensor, make_tensor({std::ssize(order)}, order)})[0];
}

void reorder_filters(ConvStep& conv, const ChannelOrder& order) {
  for (Tensor* tensor : {&conv.weights, &conv.bias, &conv.scale}) *tensor = reordered(*tensor, 0, order);
}

/// Makes stores that take every few channels take neighbours, where no two stores share only some of theirs.
void gather_filters(Draft& draft, StepId id) {
  const std::vector<Store>& stores = draft.get<ConvStep>(id)->stores;
  const auto has_blocks = [](const Store& store) { return store.blocks > 1; };
  const auto has_two_axes = [](const Store& store) { return store.blocks > 1 && taken_channels(store) > 1; };
  if (draft.get<ConvStep>(id)->groups != 1 || std::none_of(stores.begin(), stores.end(), has_blocks) ||
      std::any_of(stores.begin(), stores.end(), has_two_axes)) {
    return;
  }
  Step step = draft.step(id);
  auto& conv = std::get<ConvStep>(step.work);
  ChannelOrder order;
  for (Store& store : conv.stores) {
    ChannelOrder own(store.blocks * taken_channels(store));
    const int64_t pitch = has_blocks(store) ? filter_count(conv) / store.blocks : 1;
    for (int64_t i = 0; i < std::ssize(own); ++i) own[i] = store.first + i * pitch;
    store.first = std::search(order.begin(), order.end(), own.begin(), own.end()) - order.begin();
    if (store.first == std::ssize(order)) order.insert(order.end(), own.begin(), own.end());
    if (std::exchange(store.blocks, 1) == 1) continue;
    for_each_formula_view(store.formula, [](View& view) { view = transposed(view, {0, 1, 2, 4, 3}); });
  }
  if (std::ssize(order) > filter_count(conv)) return;
  reorder_filters(conv, order);
  draft.replace(id, std::move(step));
}

/// A store's destination as [N, H, W, channels taken].
View without_blocks(View view) {
  view.shape.erase(view.shape.begin() + store_block_axis);
  view.strides.erase(view.strides.begin() + store_block_axis);
  return view;
}

/// The channel of `whole` at which `part` starts, if `part` is some of the channels of the same pixels.
std::optional<int64_t> first_channel(const View& part, const View& whole) {
  const int64_t first = part.offset - whole.offset;
  const int64_t step = part.shape[3] > 1 ? part.strides[3] : 1;
  if (first < 0 || step < 1 || first + (part.shape[3] - 1) * step >= whole.shape[3]) return std::nullopt;
  if (!are_equivalent(narrowed(part, 3, 0, 1), narrowed(whole, 3, first, 1))) return std::nullopt;
  return first;
}

/// `count` of the channels that a store of one block takes, from its `start`th on.
Store part_of(Store store, int64_t start, int64_t count) {
  store.first += start;
  for_each_formula_view(store.formula, [&](View& view) { view = narrowed(view, store_channel_axis, start, count); });
  return store;
}

/// The changes to convolutions that let the channels of a view lie in another order.
class Reordering {
 public:
  explicit Reordering(Draft& draft) : draft_(draft) {}

  /// Lays what the stores write to `channels`, [N, H, W, C], end to end. Returns the order, if any store scatters.
  std::optional<ChannelOrder> gather_writes(const View& channels) {
    std::vector<Use> writers = draft_.writers(channels);
    const auto is_dense = [](const Use& use) { return has_adjacent_channels(*use.view); };
    const auto is_plain = [&](const Use& use) {
      return draft_.get<ConvStep>(use.step) != nullptr && use.store->blocks == 1;
    };
    if (std::all_of(writers.begin(), writers.end(), is_dense) ||
        !std::all_of(writers.begin(), writers.end(), is_plain)) {
      return std::nullopt;
    }
    std::stable_sort(writers.begin(), writers.end(),
                     [](const Use& a, const Use& b) { return taken_channels(*a.store) > taken_channels(*b.store); });
    ChannelOrder order;
    for (const Use& writer : writers) {
      if (!append_store(writer, channels, order)) return std::nullopt;
    }
    return std::ssize(order) == channels.shape[3] ? std::optional(order) : std::nullopt;
  }

  /// False unless every reader of `channels` can take them in `order`.
  bool adapt_readers(const View& channels, const ChannelOrder& order) {
    if (draft_.buffer(channels).kind != Buffer::Kind::scratch) return false;
    const std::vector<Use> readers = draft_.readers(channels);
    return std::all_of(readers.begin(), readers.end(), [&](const Use& reader) {
      const auto* conv = draft_.get<ConvStep>(reader.step);
      const auto first =
          conv != nullptr && reader.view == &conv->input ? first_channel(channels, conv->input) : std::nullopt;
      if (!first) return false;
      ChannelOrder all(conv->input.shape[3]);
      std::iota(all.begin(), all.end(), 0);
      for (size_t i = 0; i < order.size(); ++i) all[*first + i] = *first + order[i];
      if (conv->groups > 1) return adapt_depthwise(reader.step, all);
      Tensor& weights = edit(reader.step).weights;
      weights = reordered(weights, 1, all);
      return true;
    });
  }

  void commit() {
    for (auto& [id, step] : edited_) draft_.replace(id, std::move(step));
  }

 private:
  ConvStep& edit(StepId id) { return std::get<ConvStep>(edited_.try_emplace(id, draft_.step(id)).first->second.work); }

  /// Makes a store of its own of what `writer` writes to `channels`, and lays that behind the channels in `order`.
  bool append_store(const Use& writer, const View& channels, ChannelOrder& order) {
    const int64_t taken = taken_channels(*writer.store);
    const int64_t step = taken > 1 ? writer.view->strides.back() : 1;
    const int64_t shift = writer.view->offset - channels.offset;
    if (step < 1) return false;
    const int64_t start = ceil_div(std::max<int64_t>(-shift, 0), step);
    const int64_t end = std::min(ceil_div(std::max<int64_t>(channels.shape[3] - shift, 0), step), taken);
    if (start >= end) return false;
    Store inside = part_of(*writer.store, start, end - start);
    if (!first_channel(without_blocks(inside.formula.destination), channels)) return false;
    inside.formula.destination.offset = channels.offset + std::ssize(order);
    inside.formula.destination.strides.back() = 1;
    for (int64_t i = start; i < end; ++i) order.push_back(shift + i * step);

    std::vector<Store>& stores = edit(writer.step).stores;
    stores[writer.store - draft_.get<ConvStep>(writer.step)->stores.data()] = std::move(inside);
    if (start > 0) stores.push_back(part_of(*writer.store, 0, start));
    if (end < taken) stores.push_back(part_of(*writer.store, end, taken - end));
    return true;
  }

  /// A depthwise convolution hands the order on to its own readers.
  bool adapt_depthwise(StepId id, const ChannelOrder& order) {
    const ConvStep& conv = *draft_.get<ConvStep>(id);
    if (conv.groups != std::ssize(order) || filter_count(conv) != conv.groups) return false;
    reorder_filters(edit(id), order);
    return std::all_of(conv.stores.begin(), conv.stores.end(), [&](const Store& store) {
      const View& destination = store.formula.destination;
      return taken_channels(store) == conv.groups && store.formula.operands.empty() &&
             has_adjacent_channels(destination) && adapt_readers(without_blocks(destination), order);
    });
  }

  Draft& draft_;
  std::map<StepId, Step> edited_;
};

}  // namespace

void order_channels(Draft& draft) {
  for (const StepId id : draft.order()) {
    if (draft.get<ConvStep>(id) == nullptr) continue;
    gather_filters(draft, id);
    const View input = draft.get<ConvStep>(id)->input;
    Reordering reordering(draft);
    const std::optional<ChannelOrder> order = reordering.gather_writes(input);
    if (!order || !reordering.adapt_readers(input, *order)) continue;
    reordering.commit();
    draft.remove_unread({dense_view(input.buffer, draft.buffer(input).shape)});
  }
}

}  // namespace kiln
