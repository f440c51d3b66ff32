#include <algorithm>
#include <map>
#include <set>

#include "graph/graph.h"
#include "plan/formulas.h"
#include "plan/layer_info.h"
#include "plan/phases.h"
#include "plan/pieces.h"
#include "plan/stores.h"

namespace kiln {
namespace {

constexpr size_t most_stores = 20;
constexpr int most_cuts = 64;

/// Stores whose loads come one after the other, so that many take longer than a map would.
bool loads_singly(const Store& store) {
  constexpr int64_t vector_width = 8;
  return store.formula.operands.size() > 1 && store.formula.destination.shape.back() < vector_width;
}
constexpr int64_t most_single_loaders = 8;

/// Works out how one map becomes stores, and changes the draft only if all of it does, or all but one piece.
class Sinker {
 public:
  Sinker(Draft& draft, StepId map) : draft_(draft), map_(map) {}

  /// `host` is the heavy step that takes all of it, or -1 for the last one that each piece reads.
  bool run(StepId host) {
    if (!place(draft_.get<MapStep>(map_)->formula, host) || stores_.empty() || leftovers_.size() > 1) return false;
    for (const auto& [heavy, stores] : stores_) {
      if (stores_of(draft_.step(heavy))->size() + stores.size() > most_stores) return false;
      if (std::count_if(stores.begin(), stores.end(), loads_singly) > most_single_loaders) return false;
    }
    if (waits_ && (stores_.size() > 1 || !can_wait(stores_.begin()->first))) return false;
    commit();
    return true;
  }

 private:
  std::vector<Use> writers(const View& operand) const {
    return operand.buffer == sum_buffer ? std::vector<Use>() : draft_.writers(operand);
  }

  /// The last heavy step that writes any of the operands, or -1.
  StepId last_heavy(const Formula& formula) const {
    StepId last = -1;
    for (const View& operand : formula.operands) {
      for (const Use& writer : writers(operand)) {
        if (writer.store != nullptr && (last < 0 || draft_.runs_before(last, writer.step))) last = writer.step;
      }
    }
    return last;
  }

  /// The first operand that `heavy` writes some of, or -1.
  int operand_from(StepId heavy, const Formula& formula) const {
    for (int operand = 0; operand < std::ssize(formula.operands); ++operand) {
      for (const Use& writer : writers(formula.operands[operand])) {
        if (writer.step == heavy) return operand;
      }
    }
    return -1;
  }

  /// Finds a place for a piece of the map. `host` is the heavy step that must take it, or -1.
  bool place(const Formula& formula, StepId host) {
    const StepId heavy = host >= 0 ? host : last_heavy(formula);
    if (heavy < 0) {
      leftovers_.push_back(formula);
      return true;
    }
    const int operand = operand_from(heavy, formula);
    if (operand < 0) return attach(formula, heavy);
    if (++cuts_ > most_cuts || draft_.keeps_rounding(formula.operands[operand])) return false;
    const std::optional<std::vector<Piece>> pieces = cut_by_writers(draft_, formula, operand);
    if (!pieces) return false;
    const Shape result = result_shape(draft_.step(heavy));
    return std::all_of(pieces->begin(), pieces->end(), [&](const Piece& piece) {
      if (piece.writer.step != heavy) return place(piece.formula, host);
      const Formula producer = rebased(as_formula(*piece.writer.store, result), piece.in_writer);
      return place(substituted(piece.formula, operand, producer), heavy);
    });
  }

  bool attach(const Formula& formula, StepId heavy) {
    const Shape result = result_shape(draft_.step(heavy));
    std::optional<std::vector<Store>> stores = as_stores(formula, result);
    if (!stores || !is_small(formula)) return false;
    for (const View& operand : formula.operands) {
      for (const Use& writer : writers(operand)) waits_ = waits_ || draft_.runs_before(heavy, writer.step);
    }
    for (Store& store : *stores) {
      if (!suits_store(draft_, store)) return false;
      stores_[heavy].push_back(std::move(store));
    }
    return true;
  }

  /// Whether the heavy step can run as late as the map does.
  bool can_wait(StepId heavy) const {
    for (const Store& store : *stores_of(draft_.step(heavy))) {
      for (const Use& reader : draft_.readers(store.formula.destination)) {
        if (reader.step != map_ && draft_.time(reader.step) <= draft_.time(map_)) return false;
      }
    }
    return leftovers_.empty();
  }

  void commit() {
    const Step map = draft_.step(map_);
    draft_.remove(map_);
    for (auto& [id, stores] : stores_) {
      Step step = draft_.step(id);
      std::vector<Store>& all = *stores_of(step);
      all.insert(all.end(), stores.begin(), stores.end());
      add_sources(step.sources, map.sources);
      draft_.replace(id, std::move(step));
      if (waits_) draft_.set_time(id, draft_.time(map_));
    }
    for (Formula& formula : leftovers_) draft_.add({MapStep{std::move(formula)}, map.sources}, draft_.time(map_));
    draft_.remove_unread(reads(map));
  }

  Draft& draft_;
  StepId map_;
  std::map<StepId, std::vector<Store>> stores_;
  std::vector<Formula> leftovers_;  ///< the pieces that read no heavy step
  bool waits_ = false;              ///< whether a store reads what is written after its heavy step
  int cuts_ = 0;
};

/// When the last step runs whose results a heavy step reads.
int ready_time(const Draft& draft, StepId id) {
  int time = -1;
  for (const View& view : reads(draft.step(id))) {
    for (const Use& writer : draft.writers(view)) time = std::max(time, draft.time(writer.step));
  }
  return time;
}

/// Of several convolutions that a map reads, the one that can start last takes it, so that a shortcut runs beside the
/// longer branch. A step may be unable to where another can, as in `conv(x) + upsample(conv(y))`.
bool sink(Draft& draft, StepId id) {
  const std::vector<View> operands = draft.get<MapStep>(id)->formula.operands;
  std::set<std::pair<int, StepId>, std::greater<>> hosts;
  for (const View& operand : operands) {
    const std::vector<Use> writers = draft.writers(operand);
    if (writers.size() == 1 && writers[0].store != nullptr)
      hosts.emplace(ready_time(draft, writers[0].step), writers[0].step);
  }
  const auto takes = [&](const auto& host) { return Sinker(draft, id).run(host.second); };
  const auto is_convolution = [&](const auto& host) { return draft.get<ConvStep>(host.second) != nullptr; };
  if (hosts.size() > 1 && std::ranges::all_of(hosts, is_convolution) && takes(*hosts.begin())) return true;
  return Sinker(draft, id).run(-1) || (hosts.size() > 1 && std::ranges::any_of(hosts, takes));
}

}  // namespace

bool sink_maps(Draft& draft) {
  bool changed = false;
  for (const StepId id : draft.order()) {
    if (draft.get<MapStep>(id) != nullptr && sink(draft, id)) changed = true;
  }
  return changed;
}

}  // namespace kiln
