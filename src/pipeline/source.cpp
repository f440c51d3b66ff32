#include "pipeline/source.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "video/address.h"

namespace kiln::pipeline {
namespace {

constexpr auto span_of_rate = std::chrono::seconds(2);

}  // namespace

Source::Source(size_t index, std::string address, std::string start, const PipelineOptions& options, std::mutex& mutex)
    : index(index),
      address(std::move(address)),
      start(std::move(start)),
      status{.name = video::without_password(this->address)},
      options_(options),
      mutex_(mutex) {}

void Source::set_connected(const video::Stream& stream, double patience) {
  const std::lock_guard lock(mutex_);
  if (!has_queued_end_) status.state = SourceStatus::State::running;
  status.is_live = stream.is_live;
  status.length = stream.frame_count;
  patience_ = video::as_duration(patience);
}

void Source::push(Item item) {
  std::unique_lock lock(mutex_);
  while (!is_stopped && items_.size() >= capacity_) {
    if (!status.is_live || !items_.front().is_frame()) {
      changed_.wait(lock);
    } else if (const Clock::time_point due = items_.front().arrival + patience_; Clock::now() < due) {
      changed_.wait_until(lock, due);
    } else {
      const auto next = std::find_if(items_.begin() + 1, items_.end(), std::mem_fn(&Item::is_frame));
      drop_first(next != items_.end() ? *next : item);
    }
  }
  status.is_decoded_on_gpu = item.frame->image.frame.on_gpu;
  if (!is_stopped) add(std::move(item));
}

void Source::drop_first(Item& successor) {
  const std::vector<video::SoundPacket>& sound = items_.front().frame->sound;
  // A caller that takes no results must not make it pile up.
  constexpr size_t most_sound = 4096;
  if (sound.size() < most_sound)
    successor.frame->sound.insert(successor.frame->sound.begin(), sound.begin(), sound.end());
  items_.pop_front();
  ++status.dropped;
}

void Source::drop_late(Clock::time_point now) {
  while (status.is_live && items_.size() > 1 && items_[0].is_frame() && items_[1].is_frame() &&
         items_[0].arrival + patience_ < now) {
    drop_first(items_[1]);
    changed_.notify_all();
  }
}

void Source::count_dropped(int64_t frames) {
  const std::lock_guard lock(mutex_);
  if (!is_stopped) status.dropped += frames;
}

void Source::add(Item item) {
  item.result.source = index;
  item.queued = Clock::now();
  items_.push_back(std::move(item));
  if (wake_ != nullptr) wake_->notify_one();
}

void Source::add_news(PipelineResult::Kind kind, const std::optional<Error>& cause) {
  if (has_queued_end_) return;
  has_queued_end_ = kind == PipelineResult::Kind::end;
  Item item{.result = {.kind = kind}};
  if (cause) item.result.error.emplace(status.name + ": " + cause->what(), cause->hint());
  add(std::move(item));
}

void Source::report_outage(const Error& cause) {
  const std::lock_guard lock(mutex_);
  if (!has_queued_end_) status.state = SourceStatus::State::reconnecting;
  add_news(PipelineResult::Kind::outage, cause);
}

void Source::report_end(const std::optional<Error>& failure) {
  const std::lock_guard lock(mutex_);
  end(failure);
}

void Source::end(const std::optional<Error>& failure) {
  add_news(PipelineResult::Kind::end, failure);
  is_stopped = true;
  changed_.notify_all();
}

void Source::sleep_until(Clock::time_point time) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, time, [&] { return is_stopped.load(); });
}

void Source::set_capacity(size_t frames) {
  if (std::exchange(capacity_, frames) < frames) changed_.notify_all();
}

Item Source::take() {
  Item item = std::move(items_.front());
  items_.pop_front();
  changed_.notify_all();
  has_given_end_ = item.result.kind == PipelineResult::Kind::end;
  if (item.is_frame() && ++taken_ == options_.max_frames) stop();
  return item;
}

void Source::stop() {
  if (has_given_end_) return;
  is_stopped = true;
  changed_.notify_all();
  // A failure stands if no frame is left out ahead of it.
  if (has_queued_end_ && items_.size() == 1) return;
  items_.clear();
  has_queued_end_ = false;
  add_news(PipelineResult::Kind::end, std::nullopt);
}

void Source::count_result(Clock::time_point now, double delay) {
  ++status.frames;
  status.delay = delay;
  recent_results_.push_back(now);
  while (recent_results_.size() > 2 && recent_results_.front() + span_of_rate < now) recent_results_.pop_front();
}

void Source::count_end() {
  status.state = SourceStatus::State::ended;
  recent_results_.clear();
}

SourceStatus Source::status_at(Clock::time_point now) const {
  SourceStatus current = status;
  if (recent_results_.size() > 1 && status.state == SourceStatus::State::running) {
    // A source that has fallen silent slows down.
    const double span = video::as_seconds(recent_results_.back() - recent_results_.front());
    const auto count = static_cast<double>(recent_results_.size());
    current.rate = std::min((count - 1) / span, count / video::as_seconds(now - recent_results_.front()));
  }
  return current;
}

}  // namespace kiln::pipeline
