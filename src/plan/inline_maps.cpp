#include <algorithm>

#include "graph/graph.h"
#include "plan/formulas.h"
#include "plan/phases.h"
#include "plan/pieces.h"
#include "plan/views.h"

namespace kiln {
namespace {

/// Under Inlining::bold, how often each element of a map with few loads may be computed.
constexpr int64_t most_repeats = 3;
constexpr int64_t few_loads = 3;

int64_t varying_loads(const Draft& draft, const Formula& formula) {
  const auto varies = [&](const View& view) { return draft.buffer(view).kind != Buffer::Kind::constant; };
  return std::count_if(formula.operands.begin(), formula.operands.end(), varies);
}

/// Whether computing the formula again takes no longer than loading its result.
bool is_cheap(const Draft& draft, const Formula& formula) {
  constexpr size_t most_instructions = 6;
  return formula.code.size() <= most_instructions && is_quick(formula) && varying_loads(draft, formula) <= 1;
}

/// What inlining a writer into one of its readers would bring.
enum class Prospect {
  none,    ///< it would stay, or be computed too often
  shared,  ///< it goes once its other readers have inlined it too
  last,    ///< it goes
};

Prospect prospect_of(const Draft& draft, const Use& writer, StepId reader, Inlining inlining) {
  const View& written = *writer.view;
  const bool is_map = draft.get<MapStep>(writer.step) != nullptr;
  if (!is_map || draft.buffer(written).kind != Buffer::Kind::scratch || draft.keeps_rounding(written)) {
    return Prospect::none;
  }
  int64_t reads = 0;
  bool is_last = true;
  for (const Use& use : draft.readers(written)) {
    if (draft.get<MapStep>(use.step) == nullptr) return Prospect::none;
    const std::optional<Overlap> overlap = find_overlap(*use.view, written);
    reads += overlap ? overlap->count : use.view->count();
    is_last = is_last && use.step == reader;
  }
  const bool may_repeat = inlining == Inlining::bold && varying_loads(draft, *writer.formula) <= few_loads;
  const int64_t repeats = may_repeat ? most_repeats : 1;
  if (reads > repeats * written.count() && !is_cheap(draft, *writer.formula)) return Prospect::none;
  return is_last ? Prospect::last : Prospect::shared;
}

/// Replaces the map by its pieces, with the writers of one operand inlined, and returns them. Empty where it declines.
std::vector<StepId> inline_operand(Draft& draft, StepId id, int operand, Inlining inlining) {
  const Formula& formula = draft.get<MapStep>(id)->formula;
  const std::vector<Use> writers = draft.writers(formula.operands[operand]);
  const auto is_map = [&](const Use& writer) { return draft.get<MapStep>(writer.step) != nullptr; };
  if (std::none_of(writers.begin(), writers.end(), is_map)) return {};
  const auto fills = [&](const Use& writer) { return is_map(writer) && writer.formula->operands.empty(); };
  const bool may_split = inlining == Inlining::bold || std::any_of(writers.begin(), writers.end(), fills);
  if (writers.size() > 1 && !may_split) return {};
  const std::optional<std::vector<Piece>> pieces = cut_by_writers(draft, formula, operand);
  if (!pieces) return {};

  std::vector<Step> steps;
  size_t inlined = 0;
  size_t removed = 1;
  for (const Piece& piece : *pieces) {
    const Prospect prospect = prospect_of(draft, piece.writer, id, inlining);
    if (prospect == Prospect::none) {
      steps.push_back({MapStep{piece.formula}, draft.step(id).sources});
      continue;
    }
    Formula fused = substituted(piece.formula, operand, rebased(*piece.writer.formula, piece.in_writer));
    if (!is_small(fused)) return {};
    steps.push_back({MapStep{std::move(fused)}, draft.step(piece.writer.step).sources});
    add_sources(steps.back().sources, draft.step(id).sources);
    ++inlined;
    if (prospect == Prospect::last) ++removed;
  }
  if (inlined == 0 || steps.size() > removed) return {};

  const View read = formula.operands[operand];
  draft.remove(id);
  std::vector<StepId> added;
  added.reserve(steps.size());
  for (Step& step : steps) added.push_back(draft.add(std::move(step), draft.time(id)));
  draft.remove_unread({read});
  return added;
}

}  // namespace

bool inline_maps(Draft& draft, Inlining inlining) {
  bool changed = false;
  std::vector<StepId> waiting = draft.order();
  std::reverse(waiting.begin(), waiting.end());
  while (!waiting.empty()) {
    const StepId id = waiting.back();
    waiting.pop_back();
    for (int operand = 0; draft.get<MapStep>(id) != nullptr; ++operand) {
      if (operand == std::ssize(draft.get<MapStep>(id)->formula.operands)) break;
      for (const StepId piece : inline_operand(draft, id, operand, inlining)) {
        waiting.push_back(piece);
        changed = true;
      }
    }
  }
  return changed;
}

}  // namespace kiln
