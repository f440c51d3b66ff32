#include "cuda/autotuner.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <tuple>

#include "base/disk_cache.h"
#include "base/log.h"
#include "base/thread_pool.h"

namespace kiln::cuda {
namespace {

constexpr std::array<size_t, 4> shortlist_by_effort{1, 5, 12, 32};
constexpr double failed = std::numeric_limits<double>::infinity();

/// Takes the `count` most promising of the preferred tactic out of `candidates`. The cost model errs alike on a family,
/// so each pick from one makes the next less likely. If they are to be timed, each other tactic that comes near adds
/// its best.
std::vector<Implementation> take_shortlist(const Task& task, Candidates& candidates, size_t count, double reach,
                                           bool thorough) {
  constexpr double family_penalty = 1.12, near = 1.1;
  std::vector<Implementation> shortlist;
  if (candidates.empty()) return shortlist;
  const int preferred = candidates.front().preference;
  const double least_cost = candidates.front().cost;
  std::map<std::string, double> handicaps;
  const auto score = [&](const Candidate& each) {
    const double handicap = handicaps.emplace(each.family, 1).first->second;
    return std::tuple(each.preference, each.cost > reach * least_cost, each.cost * handicap);
  };
  while (shortlist.size() < count && !candidates.empty()) {
    const auto best = std::min_element(candidates.begin(), candidates.end(),
                                       [&](const Candidate& a, const Candidate& b) { return score(a) < score(b); });
    if (best->preference != preferred || (!shortlist.empty() && best->cost > reach * least_cost)) break;
    handicaps[best->family] = handicaps.emplace(best->family, 1).first->second * family_penalty;
    shortlist.push_back(task.implement(*best));
    candidates.erase(best);
  }
  std::set<int> entered{preferred};
  const double limit = least_cost * (thorough ? reach : near);
  std::erase_if(candidates, [&](const Candidate& each) {
    if (count == 1 || each.cost > limit || !entered.insert(each.preference).second) return false;
    shortlist.push_back(task.implement(each));
    return true;
  });
  return shortlist;
}

auto fastest(std::vector<Implementation>& entries) {
  return std::min_element(entries.begin(), entries.end(),
                          [](const auto& a, const auto& b) { return a.milliseconds < b.milliseconds; });
}

std::vector<Implementation> runners_up(std::vector<Implementation> entries) {
  constexpr double near = 1.25;
  constexpr size_t most = 4;
  std::ranges::stable_sort(entries, {}, &Implementation::milliseconds);
  std::vector<Implementation> kept;
  for (size_t i = 1; i < entries.size() && i <= most && entries[i].milliseconds < near * entries[0].milliseconds; ++i)
    kept.push_back(std::move(entries[i]));
  return kept;
}

}  // namespace

Autotuner::Autotuner(const CompileOptions& options, SharedState& shared)
    : shortlist_size_(shared.device != nullptr ? shortlist_by_effort.at(options.effort) : 1),
      progress_(options.progress),
      shared_(shared),
      kernels_(shared.kernels) {}

bool Autotuner::is_thorough() const { return shortlist_size_ > shortlist_by_effort[1]; }

void Autotuner::refine(std::span<Task> tasks) {
  std::vector<Task*> chosen;
  for (Task& task : tasks) {
    if (!task.chosen.launches.empty()) chosen.push_back(&task);
  }
  timings_.clear();  // the clock drifts, so rivals are timed together
  search(chosen, true);
}

void Autotuner::search(std::span<Task* const> tasks, bool in_full) {
  std::vector<Search> open;
  for (Task* task : tasks) open.push_back({task, shortlist_size_});
  if (times()) share_out_timing(open, in_full);
  // A further round is for tasks whose whole shortlist failed.
  while (!open.empty()) {
    run_round(open);
    std::erase_if(open,
                  [](const Search& each) { return !each.task->chosen.launches.empty() || each.shortlist.empty(); });
  }
}

/// Makes a shortlist longer, or shorter, by the share of the model's time that its layer and the repeats of it take.
void Autotuner::share_out_timing(std::vector<Search>& searches, bool in_full) {
  constexpr double slight = 0.005, large = 0.05, most_growth = 4;
  parallel_for(std::ssize(searches), [&](int64_t i) { searches[i].untried = searches[i].task->offers().candidates; });
  const auto kind = [](const Search& each) { return std::pair(each.untried->front().cost, each.task->layer.bytes); };
  std::map<std::pair<double, int64_t>, double> costs;
  double total = 0;
  for (const Search& each : searches) {
    if (each.untried->empty()) continue;
    costs[kind(each)] += each.untried->front().cost;
    if (each.task->group.steps.size() == 1) total += each.untried->front().cost;
  }
  model_cost_ = std::max(model_cost_, total);
  for (Search& each : searches) {
    if (each.untried->empty() || model_cost_ == 0) continue;
    const double share = costs[kind(each)] / model_cost_;
    // A chain's kernel takes as long to compile as several others.
    const double factor = each.task->context.as_chain ? (share < large ? 0.6 : 1.2)
                          : share < slight            ? 0.6
                                                      : std::clamp(std::pow(share / large, 2), 1.0, most_growth);
    constexpr double at_first = 0.4, light_reach = 1.15, heavy_reach = 1.4;
    each.length = std::lround((in_full ? factor : at_first) * static_cast<double>(shortlist_size_));
    // Hopper's convolutions have fitted costs, so a far costlier candidate all but never wins.
    if (!is_thorough() && each.task->layer.op == "Conv" && shared_.gpu.has(Feature::wgmma))
      each.reach = share < large ? light_reach : heavy_reach;
  }
}

/// What was chosen at another shape, if possible something that needs no compiler.
std::optional<Implementation> Autotuner::recall(Task& task) const {
  const std::vector<std::string> names = shared_.choices.nearest(task.key, task.size);
  if (names.empty()) return std::nullopt;
  const Candidates offered = task.offers(names).candidates;
  const auto is_compiled = [&](const LaunchSpec& each) { return shared_.kernels.contains(each.launch.kernel); };
  std::optional<Implementation> nearest;
  for (const std::string& name : names) {
    const auto found =
        std::find_if(offered.begin(), offered.end(), [&](const auto& each) { return each.name == name; });
    if (found == offered.end()) continue;
    Implementation made = task.implement(*found);
    if (std::all_of(made.launches.begin(), made.launches.end(), is_compiled)) return made;
    if (!nearest) nearest = std::move(made);
  }
  return nearest;
}

void Autotuner::fill_shortlist(Search& search) const {
  search.shortlist.clear();
  search.cache_key.clear();
  const bool recalls = !times() && !std::exchange(search.has_recalled, true);
  if (std::optional<Implementation> recalled = recalls ? recall(*search.task) : std::nullopt) {
    search.shortlist.push_back(std::move(*recalled));
    return;
  }
  if (!search.untried) search.untried = search.task->offers().candidates;
  search.shortlist = take_shortlist(*search.task, *search.untried, search.length, search.reach, is_thorough());
  if (!times() || search.shortlist.empty()) return;

  std::string key = fmt::format("{} {} {} {}", shared_.device->gpu.name, shared_.gpu.multiprocessors, shared_.target.sm,
                                shared_.target.cuda_major);
  for (const Implementation& entry : search.shortlist) key += timing_key(entry).hex();
  const std::optional<Blob> cached = disk_cache::find("timings", key);
  if (!cached || cached->bytes.size() != search.shortlist.size() * sizeof(double)) {
    search.cache_key = key;
    return;
  }
  ByteReader reader(cached->bytes);
  for (Implementation& entry : search.shortlist) entry.milliseconds = reader.get<double>();
  search.task->runners_up = runners_up(search.shortlist);
  search.shortlist = {std::move(*fastest(search.shortlist))};
}

/// Sets `milliseconds`, to infinity for an entry that fails.
void Autotuner::measure(const Search& search, Implementation& entry) {
  const Task& task = *search.task;
  try {
    for (const LaunchSpec& each : entry.launches) {
      if (const std::string& fault = kernels_.at(each.launch.kernel).fault; !fault.empty()) throw Error(fault);
    }
    if (search.cache_key.empty()) return;
    const Digest key = timing_key(entry);
    if (!timings_.contains(key)) {
      const double milliseconds = timer_->milliseconds(entry, task.context.plan, kernels_);
      timings_[key] = milliseconds;
      log_debug("{}: {} takes {:.2f} us for a cost of {:.0f}", task.key, entry.tactic, milliseconds * 1e3, entry.cost);
    }
    entry.milliseconds = timings_[key];
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    log_warning("{}: dropping the tactic '{}': {}", task.layer.name, entry.tactic, error.what());
    entry.milliseconds = failed;
  }
}

void Autotuner::decide(Search& search) {
  ByteWriter measured;
  for (Implementation& entry : search.shortlist) {
    measure(search, entry);
    measured.put(entry.milliseconds);
  }
  const auto winner = fastest(search.shortlist);
  if (winner == search.shortlist.end() || winner->milliseconds == failed) return;
  if (!search.cache_key.empty()) disk_cache::store("timings", search.cache_key, measured.take());
  Task& task = *search.task;
  const auto keep_kernels = [&](const Implementation& entry) {
    for (const LaunchSpec& each : entry.launches)
      shared_.kernels.emplace(each.launch.kernel, kernels_.at(each.launch.kernel));
  };
  if (!search.cache_key.empty()) {
    task.runners_up = runners_up(search.shortlist);
    std::ranges::for_each(task.runners_up, keep_kernels);
  }
  task.chosen = std::move(*winner);
  keep_kernels(task.chosen);
  auto& choices = shared_.choices.made[task.key];
  if (times() || choices.empty()) choices[task.size] = task.chosen.tactic;
}

void Autotuner::run_round(std::vector<Search>& searches) {
  const auto count = static_cast<int64_t>(searches.size());
  parallel_for(count, [&](int64_t i) { fill_shortlist(searches[i]); }, times() ? 0 : 1);
  std::vector<const LaunchSpec*> launches;
  for (const Search& search : searches) {
    for (const Implementation& entry : search.shortlist) {
      for (const LaunchSpec& each : entry.launches) launches.push_back(&each);
    }
  }
  add_kernels(launches, shared_.target, shared_.device, progress_, kernels_);
  if (times() && !timer_) timer_.emplace(shared_);
  for (int64_t i = 0; i < count; ++i) {
    decide(searches[i]);
    if (progress_ && times()) progress_("timing kernels", i + 1, count);
  }
}

}  // namespace kiln::cuda
