// A layer that is timed in a loop of its own finds its weights and its input in the cache, as it never will again.
// So whole passes over the network are timed, in which every convolution tries its next choice.

#include "cpu/tuner.h"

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

  /// Drops the candidates whose win would take more than `spare_bytes`, and times only the steps that fit
  /// `timed_bytes`.
  void fit(int64_t spare_bytes, int64_t timed_bytes) {
    if (candidates.size() > 1)
      std::erase_if(candidates, [&](const Candidate& one) { return extra_bytes(one) > spare_bytes; });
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
  return fmt::format("{} {} {} {} threads {} at {}x{}x{} price {}", kernel_version(), processor_identity(),
                     machine.isa.name, machine.threads, problem.family(), problem.batch, problem.y.output,
                     problem.x.output, byte_price);
}

std::string bytes_of(const Choice& choice) { return {reinterpret_cast<const char*>(&choice), sizeof choice}; }

/// Winograd's weights take up to seven times the room. They cost more than their time, until the network's fit a
/// budget.
double byte_price_for(const Plan& plan, const Machine& machine) {
  constexpr int64_t allowance = 192 << 20;
  constexpr double raise = 1.5;
  for (double price = byte_time * raise;; price *= raise) {
    int64_t growth = 0;
    for (const Step& step : plan.steps) {
      const auto* conv = std::get_if<ConvStep>(&step.work);
      if (conv == nullptr) continue;
      const ConvProblem problem(plan, *conv);
      const Choice choice = shortlist(problem, machine, price)[0];
      if (choice.form == Choice::direct) continue;
      growth += WeightLayout(problem, choice, machine).bytes() - static_cast<int64_t>(conv->weights.bytes());
    }
    if (growth <= allowance) return price;
  }
}

/// The shortlisted `choices`, or only the choice that won before on this kind of machine.
std::vector<Candidate> candidates_for(const ConvProblem& problem, std::vector<Choice> choices, const Machine& machine,
                                      const std::string& key, double byte_price, int effort) {
  constexpr int exhaustive_effort = 3;
  constexpr int64_t products_worth_timing = 1 << 20;
  constexpr double within_noise = 1.02;
  const Choice favourite = choices[0];
  const int64_t filter = problem.channels / problem.groups * problem.y.kernel * problem.x.kernel;
  if (problem.pixels() * problem.filters * filter < products_worth_timing) return {{favourite}};
  if (effort >= exhaustive_effort) {
    choices = all_choices(problem, machine);
  } else if (const std::optional<Blob> cached = disk_cache::find(cache_kind, key)) {
    for (const Choice& choice : all_choices(problem, machine)) {
      if (cached->bytes == bytes_of(choice)) return {{choice}};
    }
  }
  std::vector<Candidate> candidates;
  candidates.reserve(choices.size());
  for (const Choice& choice : choices) {
    const auto cost = [&](double price) { return estimated_cost(problem, choice, machine, price); };
    candidates.push_back({choice, cost(byte_price) / cost(byte_time) * (choice == favourite ? 1 : within_noise)});
  }
  return candidates;
}

Search search_for(const ConvProblem& problem, const Machine& machine, const std::string& key, double byte_price,
                  int effort) {
  const std::vector<Choice> choices = shortlist(problem, machine, byte_price);
  Search search{problem, {}, candidates_for(problem, choices, machine, key, byte_price, effort)};
  for (Candidate& candidate : search.candidates)
    candidate.bytes = WeightLayout(problem, candidate.choice, machine).bytes();
  search.favourite_bytes = WeightLayout(problem, choices[0], machine).bytes();
  return search;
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

  /// A search holds the weights of three candidates at once, so a large network is timed a stretch at a time.
  void run(std::span<Search> searches, const CompileOptions& options) {
    constexpr int64_t bytes_at_once = 48 << 20;
    int64_t spare_bytes = 64 << 20;  // for winners that are bulkier than the favourites
    for (size_t first = 0, end = 0; first < searches.size(); first = end) {
      for (int64_t bytes = 0; end < searches.size() && bytes < bytes_at_once; ++end) {
        Search& search = searches[end];
        search.fit(std::max<int64_t>(spare_bytes, 0), bytes_at_once);
        spare_bytes -= search.extra_bytes(search.bulkiest());
        bytes += search.candidates[0].bytes * std::ssize(search.timed_steps);
      }
      searches_ = searches.subspan(first, end - first);
      decide(options.effort, [&](size_t done, size_t total) {
        if (!options.progress) return;
        options.progress("tuning", static_cast<int64_t>(first + (end - first) * done / total), std::ssize(searches));
      });
      for (const Search& search : searches_) {
        spare_bytes += search.extra_bytes(search.bulkiest()) - search.extra_bytes(search.candidates[0]);
      }
    }
  }

 private:
  /// Every candidate runs a round. The two fastest of each search then take turns, so that noise hits both alike.
  template <class Report>
  void decide(int effort, const Report& report) {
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
  std::vector<Search> searches;
  std::map<std::string, size_t> by_key;
  const double byte_price = byte_price_for(blueprint.plan, machine_);
  for (size_t step = 0; step < blueprint.plan.steps.size(); ++step) {
    const auto* conv = std::get_if<ConvStep>(&blueprint.plan.steps[step].work);
    if (conv == nullptr) continue;
    const ConvProblem problem(blueprint.plan, *conv);
    if (options.effort == 0) {
      blueprint.choices[step] = nearest(problem, byte_price);
      continue;
    }
    const auto [found, is_new] = by_key.emplace(cache_key(problem, machine_, byte_price), searches.size());
    if (is_new) searches.push_back(search_for(problem, machine_, found->first, byte_price, options.effort));
    searches[found->second].steps.push_back(step);
  }
  if (std::any_of(searches.begin(), searches.end(),
                  [](const Search& search) { return search.candidates.size() > 1; })) {
    Autotuner(blueprint, machine_, store_).run(searches, options);
  }

  std::vector<LayerPtr> winners;
  for (const auto& [key, index] : by_key) {
    const Search& search = searches[index];
    const Candidate& winner = search.candidates[0];
    for (const size_t step : search.steps) blueprint.choices[step] = winner.choice;
    winners.insert(winners.end(), winner.layers.begin(), winner.layers.end());
    remember(search.problem, winner.choice);
    if (search.candidates.size() > 1) disk_cache::store(cache_kind, key, bytes_of(winner.choice));
  }
  return winners;
}

Choice Tuner::nearest(const ConvProblem& problem, double byte_price) const {
  const std::lock_guard lock(mutex_);
  const auto family = timed_.find(problem.family());
  if (family == timed_.end()) return shortlist(problem, machine_, byte_price)[0];
  const auto distance = [&](const auto& entry) {
    return std::abs(std::log(static_cast<double>(entry.first) / static_cast<double>(problem.pixels())));
  };
  const auto closer = [&](const auto& a, const auto& b) { return distance(a) < distance(b); };
  return std::min_element(family->second.begin(), family->second.end(), closer)->second;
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
