#include "cli/video_run.h"

#include "base/error.h"
#include "base/log.h"
#include "cli/interruption.h"
#include "cli/status_line.h"
#include "pipeline/kept_frame.h"

namespace kiln::cli {

void declare_video_options(Options& options, PipelineOptions& target, bool can_track) {
  constexpr int most = 1'000'000'000, longest_wait = 1'000'000;
  options.begin_group("Video");
  if (can_track) {
    const auto tracker = [&target]() -> TrackerOptions& {
      return *(target.tracker = target.tracker.value_or(TrackerOptions()));
    };
    options.add("--track", "Give each object a number that stays with it", [tracker](auto&) { tracker(); });
    options
        .add("--track-gap N", "Frames for which a track outlives its last detection (default 30)",
             [tracker](auto& text) { tracker().max_gap = integer_within(text, 0, most); })
        .needs({"--track"});
  }
  options.add("--stride N", "Run every Nth frame",
              [&target](auto& text) { target.stride = integer_within(text, 1, most); });
  options.add("--max-frames N", "End each source after running N frames",
              [&target](auto& text) { target.max_frames = integer_within(text, 1, most); });
  options.add("--max-delay S", "Seconds that a live frame may wait before it is dropped (default 1)",
              [&target](auto& text) { target.max_delay = number_within(text, 0, longest_wait); });
  options.add("--timeout S", "Seconds that a server or a camera may stay silent (default 10)",
              [&target](auto& text) { target.timeout = number_within(text, 0.1, longest_wait); });
  options.add_flag("--realtime", "Play stored video at its own rate, as if it were live", target.realtime);
  options.add("--cpu-decoding", "Decode on the CPU, and not by NVDEC",
              [&target](auto&) { target.hardware_decoding = false; });
}

VideoRun::VideoRun(Pipeline pipeline, ResultPrinter& printer, const ResultFiles& files)
    : pipeline_(std::move(pipeline)), printer_(printer), files_(files) {
  defer_interruptions();
  taking_ = std::async(std::launch::async, &VideoRun::take_results, this);
}

VideoRun::~VideoRun() {
  {
    const std::lock_guard lock(mutex_);
    is_stopped_ = true;
  }
  pipeline_.stop();
  if (taking_.valid()) taking_.wait();
  for (auto& [index, video] : videos_) {
    try {
      finish_saving(video);
    } catch (const std::exception& error) {
      log_warning("{}", error.what());
    }
  }
}

void VideoRun::add(Source source) {
  const std::lock_guard lock(mutex_);
  if (is_stopped_) return;
  const size_t index =
      pipeline_.add(source.address.empty() ? source.file.string() : source.address, std::move(source.content));
  videos_[index].source = std::move(source);
  changed_.notify_all();
}

void VideoRun::check() {
  if (taking_.valid() && taking_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) taking_.get();
}

void VideoRun::finish() {
  {
    const std::lock_guard lock(mutex_);
    is_complete_ = true;
  }
  changed_.notify_all();
  if (taking_.valid()) taking_.get();
}

void VideoRun::take_results() {
  constexpr double between_looks = 0.1;
  StatusLine status_line;
  for (;;) {
    std::optional<PipelineResult> result = pipeline_.next(between_looks);
    status_line.update([this] { return statuses(); });
    std::unique_lock lock(mutex_);
    if (is_interrupted() && !std::exchange(is_stopped_, true)) pipeline_.stop();
    if (result) {
      const size_t index = result->source;
      const bool is_end = result->kind == PipelineResult::Kind::end;
      Video& video = videos_.at(index);
      lock.unlock();
      take(video, std::move(*result));
      lock.lock();
      if (is_end) videos_.erase(index);
    } else if (videos_.empty()) {
      if (is_complete_ || is_stopped_) return;
      changed_.wait_for(lock, video::as_duration(between_looks));
    }
  }
}

std::vector<SourceStatus> VideoRun::statuses() {
  constexpr size_t longest_name = 32;
  const std::lock_guard lock(mutex_);
  std::vector<SourceStatus> all;
  for (const auto& [index, video] : videos_) {
    all.emplace_back(pipeline_.status(index)).name = shortened(video.source.short_name(), longest_name);
  }
  return all;
}

void VideoRun::take(Video& video, PipelineResult result) {
  if (result.kind == PipelineResult::Kind::frame) {
    Objects objects = printer_.labelled(std::move(result.detections));
    printer_.print(video.source, &result, objects);
    if (video.source.saved_as.empty() && !files_.is_wanted()) return;
    // A fault here, such as a full disk, would strike every source, so it ends the run.
    if (video.saving.valid()) video.saving.get();
    video.saving = std::async(std::launch::async, [this, &video, result = std::move(result),
                                                   objects = std::move(objects)] { save(video, result, objects); });
    return;
  }
  const SourceStatus status = pipeline_.status(result.source);
  if (result.kind == PipelineResult::Kind::outage) {
    log_warning("{}; connecting again, after {}", result.error->what(), counted(status.frames, "frame"));
    return;
  }
  finish_saving(video);
  if (status.is_live) log_note("{}: {} run, {} dropped", status.name, counted(status.frames, "frame"), status.dropped);
  if (result.error) printer_.print_failure(video.source, *result.error);
}

void VideoRun::save(Video& video, const PipelineResult& result, const Objects& objects) const {
  media::Picture picture{result.width, result.height};
  if (result.pixels) picture.pixels = result.pixels->rgb();
  files_.write(video.source, result.frame, picture, objects);
  if (video.source.saved_as.empty()) return;
  const auto& frame = static_cast<const pipeline::KeptFrame&>(*result.pixels);
  media::draw_boxes(picture, objects);
  with_context(video.source.saved_as.string(), [&] {
    if (!video.writer) video.writer.emplace(video.source.saved_as, *frame.stream, frame.image);
    video.writer->add_sound(frame.sound);
    video.writer->write(picture.pixels.data(), picture.width, picture.height, result.time);
  });
  video.has_last_sound = frame.has_last_sound;
}

void VideoRun::finish_saving(Video& video) {
  if (video.saving.valid()) video.saving.get();
  if (!video.writer) return;
  const std::shared_ptr<void> only_once(nullptr, [&](void*) { video.writer.reset(); });
  with_context(video.source.saved_as.string(), [&] { video.writer->finish(video.has_last_sound); });
}

}  // namespace kiln::cli
