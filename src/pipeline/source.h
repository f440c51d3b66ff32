#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "pipeline/kept_frame.h"

namespace kiln::pipeline {

using video::Clock;

inline Error damaged_video(const std::string& fault) {
  return Error("the video is damaged, and frames may be lost: " + fault);
}

/// A frame or other news of a source, on its way to becoming a result.
struct Item {
  PipelineResult result;
  std::shared_ptr<KeptFrame> frame{};
  Clock::time_point arrival{}, queued{};
  int64_t frames_missed = 0;  ///< in outages so far, by estimate

  bool is_frame() const { return result.kind == PipelineResult::Kind::frame; }
};

/// The queue from one source's reader to its engine. The pipeline's one mutex guards it: the reader's members lock
/// that, and the others need it locked.
class Source {
 public:
  Source(size_t index, std::string address, std::string start, const PipelineOptions& options, std::mutex& mutex);

  const size_t index;
  const std::string address;  ///< with its password
  std::string start;
  bool takes_turns = false;  ///< whether it is a file, of which only so many are open at once
  /// Set once nothing more is wanted of it.
  std::atomic<bool> is_stopped = false;
  SourceStatus status;

  // For the reader.

  /// `patience` is the seconds that a live frame may wait.
  void set_connected(const video::Stream& stream, double patience);
  /// Waits for room. A live source makes room once the oldest frame is late.
  void push(Item item);
  void count_dropped(int64_t frames);
  void report_outage(const Error& cause);
  void report_end(const std::optional<Error>& failure);
  /// Ends early when the source is stopped.
  void sleep_until(Clock::time_point time);

  // For the engine.

  /// `wake` is notified of each item.
  void attach(std::condition_variable& wake) { wake_ = &wake; }
  void set_capacity(size_t frames);
  /// Drops the live frames that are late and have a successor.
  void drop_late(Clock::time_point now);
  const std::deque<Item>& items() const { return items_; }
  /// Under `max_frames`.
  int64_t frames_to_go() const { return options_.max_frames - taken_; }
  Item take();
  /// Forgets the frames that wait, and ends it.
  void stop();
  /// Ends it behind the frames that wait.
  void end(const std::optional<Error>& failure);

  void count_result(Clock::time_point now, double delay);
  void count_end();
  SourceStatus status_at(Clock::time_point now) const;

 private:
  void add(Item item);
  void add_news(PipelineResult::Kind kind, const std::optional<Error>& cause);
  /// There must be a later frame than the first, here or about to be added.
  void drop_first(Item& successor);

  const PipelineOptions& options_;
  std::mutex& mutex_;
  std::condition_variable changed_;
  std::condition_variable* wake_ = nullptr;
  std::deque<Item> items_;
  size_t capacity_ = 1;
  Clock::duration patience_{};
  int64_t taken_ = 0;
  bool has_queued_end_ = false, has_given_end_ = false;
  std::deque<Clock::time_point> recent_results_;
};

}  // namespace kiln::pipeline
