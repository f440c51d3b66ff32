#pragma once

#include <functional>
#include <map>

#include "pipeline/source.h"

namespace kiln::pipeline {

/// One engine with its sources. It takes their frames in turn, in batches, through a Detector and their trackers.
class Lane {
 public:
  /// Takes results, with the lock held. It may wait.
  using Deliver = std::function<void(std::vector<Item>&, std::unique_lock<std::mutex>&)>;

  Lane(const Engine& engine, const PipelineOptions& options, std::mutex& mutex);

  int batch() const { return batch_sizes_.back(); }
  std::optional<int> gpu() const { return gpu_; }

  /// Until close(). Throws what the Detector throws.
  void run(const Deliver& deliver);

  // These need the mutex locked.

  /// A source leaves when its end is taken.
  void attach(Source& source);
  const std::vector<Source*>& sources() const { return sources_; }
  void close();

 private:
  struct Tracking {
    Tracker tracker;
    int64_t position = -1;  ///< of the last frame, with those that outages took
    int width = 0, height = 0;
  };

  void warm_up(int least_batch);
  void share_capacity();
  /// Empty where there is nothing, or with `only_full` too little, to start yet.
  std::vector<Item> gather(std::unique_lock<std::mutex>& lock, bool only_full);
  std::vector<Item> take(int frames);
  void submit(const std::vector<Item>& items);
  void finish(std::vector<Item>& items);
  void track(Item& item);

  const PipelineOptions& options_;
  std::mutex& mutex_;
  std::optional<int> gpu_;
  std::optional<Detector> detector_;
  /// Each size of a dynamic engine is a plan of its own, so only these are used.
  std::vector<int> batch_sizes_;
  std::condition_variable wake_;
  std::vector<Source*> sources_;
  bool is_closed_ = false;
  std::map<size_t, Tracking> trackings_;
};

}  // namespace kiln::pipeline
