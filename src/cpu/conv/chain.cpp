// A result that stays inside a chain has no buffer: each thread holds a window of its rows, and gives the convolutions
// an address for the buffer at which those rows fall into the window. A thread that goes on to the next band keeps the
// rows that the two have in common.

#include "cpu/conv/chain.h"

#include <algorithm>
#include <cstring>

#include "plan/views.h"

namespace kiln::cpu {
namespace {

/// What a chain may hold in the second-level cache.
constexpr int64_t most_window_bytes = 512 << 10, most_chain_weights = 192 << 10;
constexpr int64_t least_band = 2;

struct Stage {
  ConvLayerPtr conv;
  BufferId input = -1;    ///< the result of the stage before
  int64_t row_bytes = 0;  ///< of that
  int64_t window_at = 0;
};

std::vector<Stage> stages_of(const Plan& plan, std::span<const int> steps, std::span<const ConvLayerPtr> convs) {
  std::vector<Stage> stages;
  for (const int step : steps) {
    const ConvProblem& problem = convs[step]->sizes();
    stages.push_back({convs[step], std::get<ConvStep>(plan.steps[step].work).input.buffer,
                      problem.x.input * problem.channels * static_cast<int64_t>(size_of(problem.type))});
  }
  return stages;
}

/// Calls `visit(stage, bytes)` with the window ahead of each stage but the first.
template <class Stages, class Visit>
void for_each_window(Stages& stages, int64_t band, const Visit& visit) {
  for (size_t i = stages.size() - 1; i > 0; --i) {
    const ConvAxis& y = stages[i].conv->sizes().y;
    band = std::min((band - 1) * y.stride + y.reach(), y.input);
    visit(stages[i], band * stages[i].row_bytes);
  }
}

int64_t window_bytes(const std::vector<Stage>& stages, int64_t band) {
  int64_t total = 0;
  for_each_window(stages, band, [&](const Stage& /*stage*/, int64_t bytes) { total += bytes; });
  return total;
}

bool fits_the_cache(const std::vector<Stage>& stages) {
  int64_t weights = 0;
  for (const Stage& stage : stages) weights += stage.conv->weight_bytes();
  return weights <= most_chain_weights && window_bytes(stages, least_band) <= most_window_bytes;
}

/// Whether the first one's only result is a dense buffer, which the second reads whole, and only as its input.
bool passes_rows(const Plan& plan, const ConvStep& first, const ConvStep& second) {
  if (first.stores.size() != 1 || first.stores[0].blocks != 1) return false;
  const View& input = second.input;
  const View dense = dense_view(input.buffer, input.shape);
  const auto reads_it = [&](const Store& store) {
    return std::ranges::any_of(store.formula.operands, [&](const View& view) { return view.buffer == input.buffer; });
  };
  return element_count(plan.buffers[input.buffer].shape) == input.count() && are_equivalent(input, dense) &&
         first.stores[0].formula.destination.shape ==
             Shape{input.shape[0], input.shape[1], input.shape[2], 1, input.shape[3]} &&
         are_equivalent(with_axes(first.stores[0].formula.destination, {0, 1, 2, 4}), dense) &&
         std::ranges::none_of(second.stores, reads_it);
}

class ChainLayer final : public ParallelLayer {
 public:
  ChainLayer(std::vector<Stage> stages, size_t buffers, int threads) : stages_(std::move(stages)) {
    constexpr int64_t usual_window_bytes = most_window_bytes / 2, bands_per_thread = 4;
    const ConvProblem& last = stages_.back().conv->sizes();
    int64_t band = least_band;
    while ((band + 1) * threads * bands_per_thread <= last.batch * last.y.output && band < last.y.output &&
           window_bytes(stages_, band + 1) <= usual_window_bytes) {
      ++band;
    }
    images_ = last.batch;
    bands_ = Split(last.y.output, band);

    int64_t own_bytes = 0;
    for (const Stage& stage : stages_) own_bytes = std::max(own_bytes, stage.conv->scratch_bytes());
    scratch().add<char>(own_bytes);
    bases_at_ = scratch().add<void*>(static_cast<int64_t>(buffers));
    rows_at_ = scratch().add<Rows>(std::ssize(stages_));
    for_each_window(stages_, bands_.size,
                    [&](Stage& stage, int64_t bytes) { stage.window_at = scratch().add<char>(bytes); });
  }

  std::string tactic() const override {
    std::string text = fmt::format("chain by {} rows:", bands_.size);
    for (const Stage& stage : stages_) text += (&stage == stages_.data() ? " " : ", ") + stage.conv->tactic();
    return text;
  }

  int64_t task_count() const override { return images_ * bands_.parts; }

  void run_task(Bases given, int64_t task, Worker& worker) const override {
    const int64_t image = task / bands_.parts, band = task % bands_.parts;
    const bool goes_on = std::exchange(worker.held, task) == task - 1 && band > 0;
    auto** bases = part_at<void*>(worker.scratch, bases_at_);
    auto* rows = part_at<Rows>(worker.scratch, rows_at_);
    if (!goes_on) std::copy(given.begin(), given.end(), bases);

    rows[stages_.size() - 1] = {0, bands_.first(band), bands_.first(band) + bands_.count(band)};
    for (size_t i = stages_.size() - 1; i > 0; --i) {
      const Stage& stage = stages_[i];
      const ConvAxis& y = stage.conv->sizes().y;
      const Rows& wanted = rows[i];
      const int64_t top = std::clamp<int64_t>(wanted.first_new * y.stride - y.pad, 0, y.input);
      const int64_t end = std::clamp((wanted.end - 1) * y.stride - y.pad + y.reach(), top, y.input);
      const int64_t kept = goes_on ? std::clamp<int64_t>(rows[i - 1].end - top, 0, end - top) : 0;
      char* window = worker.scratch + stage.window_at;
      if (kept > 0) std::memmove(window, window + (top - rows[i - 1].top) * stage.row_bytes, kept * stage.row_bytes);
      rows[i - 1] = {top, top + kept, end};
      bases[stage.input] = window - (image * y.input + top) * stage.row_bytes;
    }
    for (size_t i = 0; i < stages_.size(); ++i) {
      stages_[i].conv->run_rows({bases, given.size()}, image, rows[i].first_new, rows[i].end, worker.scratch);
    }
  }

 private:
  /// The rows of a stage's result that its window holds.
  struct Rows {
    int64_t top, first_new, end;
  };

  std::vector<Stage> stages_;
  int64_t images_ = 0;
  Split bands_;  ///< of an image's last result
  int64_t bases_at_ = 0, rows_at_ = 0;
};

}  // namespace

std::vector<Group> find_chains(const Plan& plan, std::span<const ConvLayerPtr> convs, int64_t least_bytes) {
  const auto conv_at = [&](int step) -> const ConvStep& { return std::get<ConvStep>(plan.steps[step].work); };
  const auto may_link = [&](int step) {
    const auto takes_rows = [&](int at) { return convs[at] != nullptr && convs[at]->takes_rows(); };
    return takes_rows(step) && takes_rows(step + 1) &&
           plan.buffers[conv_at(step + 1).input.buffer].bytes() >= least_bytes &&
           passes_rows(plan, conv_at(step), conv_at(step + 1));
  };
  std::vector<Group> groups = single_groups(plan);
  bool goes_on = false;
  for (int step = 0; step + 1 < std::ssize(groups); ++step) goes_on = goes_on || may_link(step);
  while (std::exchange(goes_on, false)) {
    int last_merged = -1;
    for (GroupMerge& merge : legal_merges(plan, groups)) {
      if (merge.second != merge.first + 1 || merge.first <= last_merged) continue;
      const int step = groups[merge.first].steps.back();
      if (!may_link(step) || merge.group.stores(conv_at(step).stores[0].formula.destination) ||
          !fits_the_cache(stages_of(plan, merge.group.steps, convs))) {
        continue;
      }
      // A later stage may read the result too, as a residual, and would look for other rows than the window has.
      const auto reads_result = [&](int later) {
        return later > step + 1 && std::ranges::any_of(reads(plan.steps[later]), [&](const View& view) {
                 return view.buffer == conv_at(step + 1).input.buffer;
               });
      };
      if (std::ranges::any_of(merge.group.steps, reads_result)) continue;
      groups[merge.first] = std::move(merge.group);
      groups[merge.second].steps.clear();
      last_merged = merge.second;
      goes_on = true;
    }
    std::erase_if(groups, [](const Group& group) { return group.steps.empty(); });
  }
  return groups;
}

LayerPtr make_chain(const Plan& plan, const Group& chain, std::span<const ConvLayerPtr> convs, const Machine& machine) {
  return std::make_shared<ChainLayer>(stages_of(plan, chain.steps, convs), plan.buffers.size(), machine.threads);
}

}  // namespace kiln::cpu
