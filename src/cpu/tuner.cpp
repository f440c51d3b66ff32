// A layer that is timed in a loop of its own finds its weights and its input in the cache, as it never will again.
// So whole passes over the network are timed, in which every convolution tries its next choice.

#include "cpu/tuner.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/disk_cache.h"
#include "cpu/conv/conv_layer.h"
#include "cpu/float_mode.h"
#include "cpu/runner.h"

namespace kiln::cpu {
namespace {

constexpr std::string_view cache_kind = "cpu-choices";

struct Candidate {
  Choice choice;
  double handicap = 1;
  int64_t bytes = 0;  ///< of one step's weights
  double milliseconds = INFINITY;
  std::vector<LayerPtr> layers;  ///< for each of the search's timed steps, while it is in the running
};

/// The steps that pose one problem, and the choices for it.
struct Search {
  ConvProblem problem;
  std::string key;
  std::optional<Choice> recalled;  ///< what won at the nearest shape
  std::vector<size_t> steps;
  std::vector<Candidate> candidates;
  int64_t favourite_bytes = 0;
  std::vector<size_t> timed_steps;

  /// What all the steps' weights take beyond the favourite's, if `candidate` wins.
  int64_t extra_bytes(const Candidate& candidate) const {
    return (candidate.bytes - favourite_bytes) * std::ssize(steps);
  }

  const Candidate& bulkiest() const {
    const auto smaller = [](const Candidate& a, const Candidate& b) { return a.bytes < b.bytes; };
    return *std::max_element(candidates.begin(), candidates.end(), smaller);
  }

  /// Times only the steps that fit `timed_bytes`.
  void pick_timed_steps(int64_t timed_bytes) {
    const int64_t count = timed_bytes / std::max<int64_t>(bulkiest().bytes, 1);
    timed_steps.assign(steps.begin(), steps.begin() + std::clamp<int64_t>(count, 1, std::ssize(steps)));
  }

  /// Moves the fastest so far to place `rank`, past those before it.
  void promote(size_t rank) {
    const auto faster = [](const Candidate& a, const Candidate& b) {
      return a.milliseconds * a.handicap < b.milliseconds * b.handicap;
    };
    std::iter_swap(&candidates[rank],
                   std::min_element(&candidates[rank], candidates.data() + candidates.size(), faster));
  }
};

std::string cache_key(const ConvProblem& problem, const Machine& machine, double byte_price) {
  static const std::string processor = processor_identity();
  return fmt::format("{} {} {} {} threads {} at {}x{}x{} from {}x{} after {}x{} price {}", kernel_version(), processor,
                     machine.isa.name, machine.threads, problem.family(), problem.batch, problem.y.output,
                     problem.x.output, problem.y.input, problem.x.input, problem.y.pad, problem.x.pad, byte_price);
}

std::string bytes_of(const Choice& choice) { return {reinterpret_cast<const char*>(&choice), sizeof choice}; }

/// Winograd's weights take up to seven times the room of the model's own. This is how much more a plan's may take.
class WeightBudget {
 public:
  /// Raises the price of a byte until the cost model's favourites fit.
  WeightBudget(const Plan& plan, const Machine& machine) {
    constexpr double raise = 1.2;
    for (;; byte_price_ *= raise) {
      int64_t own = 0, growth = 0;
      for (const Step& step : plan.steps) {
        const auto* conv = std::get_if<ConvStep>(&step.work);
        if (conv == nullptr) continue;
        const ConvProblem problem(plan, *conv);
        const auto bytes = static_cast<int64_t>(conv->weights.bytes());
        const Choice choice = shortlist(problem, machine, byte_price_)[0];
        own += bytes;
        if (choice.form != Choice::direct) growth += WeightLayout(problem, choice, machine).bytes() - bytes;
      }
      spare_ = std::max(own + own / 4, least_allowance) - growth;
      if (spare_ >= 0) return;
    }
  }

  double byte_price() const { return byte_price_; }
  /// Whether there is room for so many bytes more than the favourites take.
  bool allows(int64_t bytes) const { return bytes <= spare_; }
  /// Fewer bytes than the favourites take, a negative number, make room.
  void spend(int64_t bytes) { spare_ -= bytes; }

 private:
  static constexpr int64_t least_allowance = 72 << 20;

  double byte_price_ = 1.5 * byte_time;
  int64_t spare_ = 0;
};

/// Gives a search the choice that won before on this kind of machine, or else those worth timing. Whichever wins fits
/// the budget, which is charged for the bulkiest until the search is decided.
void nominate(Search& search, const Machine& machine, WeightBudget& budget, int effort) {
  constexpr int exhaustive_effort = 3;
  constexpr int64_t products_worth_timing = 1 << 20;
  constexpr double within_noise = 1.02;
  const ConvProblem& problem = search.problem;
  const std::vector<Choice> likely = shortlist(problem, machine, budget.byte_price());
  search.favourite_bytes = WeightLayout(problem, likely[0], machine).bytes();
  const auto admit = [&](const Choice& choice) {
    const auto cost = [&](double price) { return estimated_cost(problem, choice, machine, price); };
    const Candidate candidate{choice,
                              cost(budget.byte_price()) / cost(byte_time) * (choice == likely[0] ? 1 : within_noise),
                              WeightLayout(problem, choice, machine).bytes()};
    if (budget.allows(search.extra_bytes(candidate))) search.candidates.push_back(candidate);
  };

  const int64_t filter = problem.channels / problem.groups * problem.y.kernel * problem.x.kernel;
  if (effort == 0) {
    if (search.recalled) admit(*search.recalled);
  } else if (problem.pixels() * problem.filters * filter >= products_worth_timing) {
    const std::vector<Choice> all = all_choices(problem, machine);
    const std::optional<Blob> cached =
        effort < exhaustive_effort ? disk_cache::find(cache_kind, search.key) : std::nullopt;
    for (const Choice& choice : all) {
      if (cached && cached->bytes == bytes_of(choice)) admit(choice);
    }
    if (search.candidates.empty()) std::ranges::for_each(effort < exhaustive_effort ? likely : all, admit);
  }
  if (search.candidates.empty()) admit(likely[0]);
  budget.spend(search.extra_bytes(search.bulkiest()));
}

class Autotuner {
 public:
  Autotuner(const Blueprint& blueprint, const Machine& machine, WeightStore& store)
      : blueprint_(blueprint),
        machine_(machine),
        store_(store),
        arena_(lay_out_arena(blueprint.plan)),
        resources_(machine.threads) {
    for (const BufferId id : blueprint.plan.inputs) inputs_.push_back(blank(id));
    for (const BufferId id : blueprint.plan.outputs) outputs_.push_back(blank(id));
  }

  /// Every candidate runs a round. The two fastest of each search then take turns, so that noise hits both alike.
  template <class Report>
  void decide(std::span<Search> searches, int effort, const Report& report) {
    searches_ = searches;
    constexpr int passes_in_round = 2;
    const int finals = 2 * 2 * effort;
    size_t rounds = 0;
    for (const Search& search : searches_) rounds = std::max(rounds, search.candidates.size());
    for (size_t round = 0; round < rounds; ++round) {
      report(round, rounds + finals);
      for (Search& search : searches_) enter(search, round);
      for (int pass = 0; pass < passes_in_round; ++pass) time_pass(round);
      for (Search& search : searches_) drop_all_but_two(search, round);
    }
    for (int pass = 0; pass < finals; ++pass) {
      time_pass(pass % 2);
      report(rounds + pass + 1, rounds + finals);
    }
    for (Search& search : searches_) {
      search.promote(0);
      for (size_t loser = 1; loser < search.candidates.size(); ++loser) search.candidates[loser].layers.clear();
    }
  }

 private:
  void* blank(BufferId id) { return ports_.emplace_back(allocate(blueprint_.plan.buffers[id].bytes())).get(); }

  void enter(Search& search, size_t round) {
    if (round >= search.candidates.size()) return;
    Candidate& candidate = search.candidates[round];
    for (const size_t step : search.timed_steps) {
      candidate.layers.push_back(make_conv(blueprint_.plan, std::get<ConvStep>(blueprint_.plan.steps[step].work),
                                           candidate.choice, machine_, store_));
      scratch_bytes_ = std::max(scratch_bytes_, candidate.layers.back()->scratch_bytes());
    }
  }

  static void drop_all_but_two(Search& search, size_t round) {
    if (round == 0 || round >= search.candidates.size()) return;
    search.promote(0);
    search.promote(1);
    if (round >= 2) search.candidates[round].layers.clear();
  }

  /// A search with too few candidates runs its best.
  void time_pass(size_t place) {
    const auto candidate_of = [&](Search& search) -> Candidate& {
      return search.candidates[place < search.candidates.size() ? place : 0];
    };
    std::vector<const Layer*> layers(blueprint_.plan.steps.size());
    for (Search& search : searches_) {
      for (size_t i = 0; i < search.timed_steps.size(); ++i)
        layers[search.timed_steps[i]] = candidate_of(search).layers[i].get();
    }
    const Workspace workspace = resources_.prepare(blueprint_.plan, arena_, inputs_, outputs_, scratch_bytes_);
    const KernelFloatMode mode;
    std::vector<double> times(layers.size());
    for (size_t step = 0; step < layers.size(); ++step) {
      if (layers[step] != nullptr) times[step] = milliseconds_of([&] { layers[step]->run(workspace); });
    }
    for (Search& search : searches_) {
      double total = 0;
      for (const size_t step : search.timed_steps) total += times[step];
      candidate_of(search).milliseconds = std::min(candidate_of(search).milliseconds, total);
    }
  }

  const Blueprint& blueprint_;
  const Machine& machine_;
  WeightStore& store_;
  std::span<Search> searches_;  ///< those that are being timed
  Arena arena_;
  Resources resources_;
  std::vector<std::shared_ptr<char>> ports_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace

std::string kernel_version() { return KILN_VERSION "/6"; }

std::vector<LayerPtr> Tuner::choose(Blueprint& blueprint, const CompileOptions& options) {
  WeightBudget budget(blueprint.plan, machine_);
  std::vector<Search> searches;
  std::map<std::string, size_t> by_key;
  for (size_t step = 0; step < blueprint.plan.steps.size(); ++step) {
    const auto* conv = std::get_if<ConvStep>(&blueprint.plan.steps[step].work);
    if (conv == nullptr) continue;
    const ConvProblem problem(blueprint.plan, *conv);
    const auto [found, is_new] = by_key.emplace(cache_key(problem, machine_, budget.byte_price()), searches.size());
    if (is_new) searches.push_back({problem, found->first, nearest(problem)});
    searches[found->second].steps.push_back(step);
  }

  // A search holds the weights of three candidates at once, so a large network is timed a stretch at a time.
  constexpr int64_t bytes_at_once = 48 << 20;
  std::optional<Autotuner> autotuner;
  for (size_t first = 0, end = 0; first < searches.size(); first = end) {
    bool is_open = false;
    for (int64_t bytes = 0; end < searches.size() && bytes < bytes_at_once; ++end) {
      Search& search = searches[end];
      nominate(search, machine_, budget, options.effort);
      search.pick_timed_steps(bytes_at_once);
      bytes += search.candidates[0].bytes * std::ssize(search.timed_steps);
      is_open = is_open || search.candidates.size() > 1;
    }
    if (!is_open) continue;
    if (!autotuner) autotuner.emplace(blueprint, machine_, store_);
    const std::span<Search> stretch = std::span(searches).subspan(first, end - first);
    autotuner->decide(stretch, options.effort, [&](size_t done, size_t total) {
      if (!options.progress) return;
      options.progress("tuning", static_cast<int64_t>(first + (end - first) * done / total), std::ssize(searches));
    });
    for (const Search& search : stretch) {
      budget.spend(search.extra_bytes(search.candidates[0]) - search.extra_bytes(search.bulkiest()));
    }
  }

  std::vector<LayerPtr> winners;
  for (const Search& search : searches) {
    const Candidate& winner = search.candidates[0];
    for (const size_t step : search.steps) blueprint.choices[step] = winner.choice;
    winners.insert(winners.end(), winner.layers.begin(), winner.layers.end());
    if (options.effort > 0) remember(search.problem, winner.choice);
    if (search.candidates.size() > 1) disk_cache::store(cache_kind, search.key, bytes_of(winner.choice));
  }
  return winners;
}

std::optional<Choice> Tuner::nearest(const ConvProblem& problem) const {
  const std::lock_guard lock(mutex_);
  const auto family = timed_.find(problem.family());
  if (family == timed_.end()) return std::nullopt;
  const auto distance = [&](const auto& entry) {
    return std::abs(std::log(static_cast<double>(entry.first) / static_cast<double>(problem.pixels())));
  };
  const auto closer = [&](const auto& a, const auto& b) { return distance(a) < distance(b); };
  const Choice choice = std::min_element(family->second.begin(), family->second.end(), closer)->second;
  // Padding is no part of a family, and only a layer without any can have paired products in place of direct ones.
  const bool is_pointwise = problem.y.is_pointwise() && problem.x.is_pointwise();
  if (choice.form == Choice::direct && choice.products == Products::paired && !is_pointwise) return std::nullopt;
  return choice;
}

void Tuner::remember(const ConvProblem& problem, const Choice& choice) {
  const std::lock_guard lock(mutex_);
  constexpr size_t most_sizes = 16;
  std::map<int64_t, Choice>& sizes = timed_[problem.family()];
  if (sizes.size() < most_sizes) sizes[problem.pixels()] = choice;
}

TimedChoices Tuner::timed() const {
  const std::lock_guard lock(mutex_);
  return timed_;
}

void Tuner::restore(TimedChoices timed) {
  const std::lock_guard lock(mutex_);
  timed_ = std::move(timed);
}

}  // namespace kiln::cpu
