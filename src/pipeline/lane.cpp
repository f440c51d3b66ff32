#include "pipeline/lane.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "engine/head.h"
#include "engine/state.h"

namespace kiln::pipeline {
namespace {

bool has_frames(const std::vector<Item>& items) { return std::ranges::any_of(items, &Item::is_frame); }

}  // namespace

Lane::Lane(const Engine& engine, const PipelineOptions& options, std::mutex& mutex) : options_(options), mutex_(mutex) {
  if (const auto& cuda = EngineAccess::state_of(engine).device().cuda) gpu_ = cuda->ordinal;
  DetectorOptions wanted = options.detector;
  const heads::HeadSpec spec = recognise_for_frames(engine, wanted.traits);
  if (options.tracker && spec.traits.task == Task::classify) fail("a classifier gives no boxes to track");
  if (options.tracker && wanted.confidence == DetectorOptions().confidence) {
    wanted.confidence = std::max(options.tracker->min_score, spec.built_in.confidence.value_or(0));
  }
  detector_.emplace(engine, wanted);

  const int most = std::min(options.batch > 0 ? options.batch : spec.inputs.batch, detector_->max_batch());
  // The Detector fills a batch up to the engine's least, so any smaller one costs the same.
  for (int size = 1; size < most; size = size < spec.inputs.min_batch ? size + 1 : 2 * size)
    batch_sizes_.push_back(size);
  batch_sizes_.push_back(most);
  if (gpu_) warm_up(spec.inputs.min_batch);
}

/// A plan's first inference takes many frames' time.
void Lane::warm_up(int least_batch) {
  constexpr int width = 64, height = 36;
  const std::vector<uint8_t> black(3 * width * height);
  for (const int size : batch_sizes_) {
    if (size >= std::min(least_batch, batch()))
      detector_->detect(std::vector(size, Frame{black.data(), width, height}));
  }
}

void Lane::attach(Source& source) {
  source.attach(wake_);
  sources_.push_back(&source);
  share_capacity();
}

void Lane::share_capacity() {
  constexpr size_t least = 4;
  for (Source* source : sources_) source->set_capacity(std::max(least, 2 * batch() / sources_.size() + 1));
}

void Lane::close() {
  is_closed_ = true;
  wake_.notify_all();
}

void Lane::run(const Deliver& deliver) {
  // A GPU starts on one batch while the one before it is handed over.
  const size_t most_running = gpu_ ? 2 : 1;
  std::deque<std::vector<Item>> running;
  try {
    std::unique_lock lock(mutex_);
    while (!is_closed_) {
      std::vector<Item> items;
      if (running.size() < most_running) items = gather(lock, !running.empty());
      if (items.empty() && running.empty()) continue;
      lock.unlock();
      if (!items.empty()) {
        submit(running.emplace_back(std::move(items)));
        lock.lock();
        continue;
      }
      finish(running.front());
      lock.lock();
      deliver(running.front(), lock);
      running.pop_front();
    }
  } catch (...) {
    detector_.reset();
    throw;
  }
  detector_.reset();  // waits for the GPU, which may still read the frames
}

std::vector<Item> Lane::gather(std::unique_lock<std::mutex>& lock, bool only_full) {
  // An idle engine waits this long for a fuller batch.
  constexpr auto linger = std::chrono::milliseconds(3);
  const Clock::time_point now = Clock::now();
  Clock::time_point oldest = Clock::time_point::max();
  int64_t frames = 0;
  for (Source* source : sources_) {
    source->drop_late(now);
    const int64_t wanted = options_.max_frames > 0 ? source->frames_to_go() : INT64_MAX;
    frames += std::min<int64_t>(std::ranges::count_if(source->items(), &Item::is_frame), wanted);
    if (!source->items().empty()) oldest = std::min(oldest, source->items().front().queued);
  }
  if (frames >= batch()) return take(batch());
  if (only_full) return {};
  if (oldest == Clock::time_point::max()) {
    wake_.wait(lock);
  } else if (now < oldest + linger) {
    wake_.wait_until(lock, oldest + linger);
  } else {
    return take(frames == 0 ? 0 : *std::prev(std::ranges::upper_bound(batch_sizes_, frames)));
  }
  return {};
}

std::vector<Item> Lane::take(int frames) {
  std::vector<Item> items;
  // The sources take turns: one that has given goes to the back.
  for (size_t place = 0; place < sources_.size();) {
    Source* const source = sources_[place];
    if (source->items().empty() || (frames == 0 && source->items().front().is_frame())) {
      ++place;
      continue;
    }
    const Item& item = items.emplace_back(source->take());
    if (item.is_frame()) --frames;
    sources_.erase(sources_.begin() + static_cast<std::ptrdiff_t>(place));
    if (item.result.kind != PipelineResult::Kind::end) sources_.push_back(source);
    if (item.result.kind == PipelineResult::Kind::end) share_capacity();
  }
  return items;
}

void Lane::submit(const std::vector<Item>& items) {
  std::vector<Frame> frames;
  for (const Item& item : items) {
    if (item.is_frame()) frames.push_back(item.frame->image.frame);
  }
  if (!frames.empty()) detector_->submit(frames);
}

void Lane::finish(std::vector<Item>& items) {
  std::vector<std::vector<Detection>> found;
  if (has_frames(items)) found = detector_->collect();
  auto next = found.begin();
  for (Item& item : items) {
    if (item.result.kind == PipelineResult::Kind::end) trackings_.erase(item.result.source);
    if (!item.is_frame()) continue;
    item.result.detections = std::move(*next++);
    if (options_.tracker) track(item);
    if (options_.keep_frames) item.result.pixels = item.frame;
    item.frame.reset();
  }
}

void Lane::track(Item& item) {
  PipelineResult& result = item.result;
  const int64_t position = result.frame + item.frames_missed;
  auto found = trackings_.find(result.source);
  if (found == trackings_.end()) {
    Tracking first{Tracker(*options_.tracker), position - options_.stride, result.width, result.height};
    found = trackings_.emplace(result.source, std::move(first)).first;
  }
  auto& [tracker, last_position, width, height] = found->second;
  if (width != result.width || height != result.height) {
    tracker.rescale(static_cast<double>(result.width) / width, static_cast<double>(result.height) / height);
    width = result.width;
    height = result.height;
  }
  tracker.update(result.detections,
                 static_cast<double>(position - std::exchange(last_position, position)) / options_.stride);
  std::erase_if(result.detections,
                [&](const Detection& one) { return !one.track && one.score < options_.tracker->start_score; });
}

}  // namespace kiln::pipeline
