#pragma once

#include <map>
#include <optional>
#include <span>

#include "cuda/kernel_timer.h"
#include "cuda/shared_state.h"
#include "cuda/task.h"
#include "plan/backend.h"

namespace kiln::cuda {

/// Chooses among tasks' candidates. It compiles and times a shortlist; where it cannot time, it takes the choice made
/// at the nearest shape, or else the cost model's.
class Autotuner {
 public:
  Autotuner(const CompileOptions& options, SharedState& shared);

  bool times() const { return shortlist_size_ > 1; }
  /// Sets each task's `chosen`, unless all of its candidates fail, and adds the kernels to the shared state. It times
  /// only the start of the shortlist, which is enough to judge a fusion.
  void choose(std::span<Task* const> tasks) { search(tasks, false); }
  /// Chooses again from whole shortlists, once it is known which tasks remain.
  void refine(std::span<Task> tasks);

 private:
  /// One task's progress.
  struct Search {
    Task* task;
    size_t length;       ///< of its shortlist
    double reach = 2.5;  ///< the highest cost in it, against the lowest
    bool has_recalled = false;
    std::optional<Candidates> untried;
    std::vector<Implementation> shortlist;
    std::string cache_key;  ///< empty where nothing is to be timed
  };

  bool is_thorough() const;
  void search(std::span<Task* const> tasks, bool in_full);
  void share_out_timing(std::vector<Search>& searches, bool in_full);
  std::optional<Implementation> recall(Task& task) const;
  void fill_shortlist(Search& search) const;
  void measure(const Search& search, Implementation& entry);
  void decide(Search& search);
  void run_round(std::vector<Search>& searches);

  size_t shortlist_size_;
  double model_cost_ = 0;
  const ProgressCallback& progress_;
  SharedState& shared_;
  std::optional<KernelTimer> timer_;
  std::map<Digest, double> timings_;
  Kernels kernels_;  ///< the losers' too, which refine() needs again
};

}  // namespace kiln::cuda
