#include "cli/detect_run.h"

#include <algorithm>
#include <chrono>
#include <climits>

#include "base/error.h"
#include "base/log.h"
#include "base/thread_pool.h"
#include "cli/interruption.h"
#include "cli/terminal.h"

namespace kiln::cli {

DetectRun::DetectRun(BatchDetector detector, PipelineOptions video_options, bool json, const ResultFiles& files)
    : detector_(std::move(detector)),
      video_options_(std::move(video_options)),
      files_(files),
      printer_(detector_.detector, json),
      threads_(default_thread_count()) {
  video_options_.detector = detector_.options;
  video_options_.batch = detector_.batch;
}

int64_t DetectRun::take(std::vector<Source> first, SourceList& list, const Prepare& prepare) {
  const auto start = std::chrono::steady_clock::now();
  try {
    take_known(std::move(first), list.is_done());
    while (!list.is_done()) {
      check();
      std::vector<Source> sources = list.next();
      if (prepare && !sources.empty()) prepare(sources);
      take_known(std::move(sources), list.is_done());
    }
    if (videos_) videos_->finish();
  } catch (...) {
    saving_.clear();
    videos_.reset();
    end_if_interrupted();
    throw;
  }
  end_if_interrupted();

  if (const int64_t count = printer_.picture_count(); count > 1) {
    const double seconds = seconds_since(start);
    log_note("{} pictures in {:.2f} s, {:.1f} a second", count, seconds, static_cast<double>(count) / seconds);
  }
  const int64_t failures = printer_.failure_count();
  if (failures > 0 && source_count_ > 1) log_warning("{} of the {} sources failed", failures, source_count_);
  return failures;
}

void DetectRun::check() {
  if (is_interrupted()) fail("interrupted");
  if (videos_) videos_->check();
}

void DetectRun::take_known(std::vector<Source> sources, bool is_last) {
  source_count_ += std::ssize(sources);
  const int64_t video_count = std::ranges::count_if(sources, &Source::is_video);
  if (video_count > 0 && !videos_) start_videos(video_count, is_last);
  for (Source& source : sources) {
    if (source.is_video) videos_->add(source);
  }
  std::vector<Source> files;
  for (Source& source : sources) {
    if (source.is_video) continue;
    if (source.is_pipe) {
      take_files(std::exchange(files, {}));
      take_piped(source);
    } else {
      files.push_back(std::move(source));
    }
  }
  take_files(files);
  while (!saving_.empty()) finish_oldest_saving();
}

void DetectRun::start_videos(int64_t count, bool is_last) {
  const std::vector<Engine> engines = detector_.engines_for(is_last ? count : INT_MAX);
  if (count > std::ssize(engines) && detector_.batch == 1 && detector_.engine.device() != "cpu") {
    log_note("the engine takes one frame at a time; a GPU runs many sources faster with a --batch, such as 16");
  }
  videos_.emplace(Pipeline(engines, video_options_), printer_, files_);
}

void DetectRun::take_files(const std::vector<Source>& pictures) {
  if (pictures.empty()) return;
  std::vector<std::filesystem::path> files;
  files.reserve(pictures.size());
  for (const Source& source : pictures) files.push_back(source.file);
  detector_.detect_files(std::move(files), [&](media::LoadedPicture& loaded, const std::vector<Detection>& found) {
    check();
    if (loaded.error) return printer_.print_failure(pictures[loaded.index], *loaded.error);
    take_found(pictures[loaded.index], std::move(loaded.picture), found);
  });
}

void DetectRun::take_piped(const Source& source) {
  media::Picture picture;
  try {
    picture = with_context(source.file.string(), [&] { return media::decode_picture(source.content); });
  } catch (const Error& error) {
    return printer_.print_failure(source, error);
  }
  std::vector<Detection> found = std::move(detector_.detector.detect({picture.frame()}).front());
  take_found(source, std::move(picture), std::move(found));
}

void DetectRun::take_found(const Source& source, media::Picture picture, std::vector<Detection> found) {
  Objects objects = printer_.labelled(std::move(found));
  printer_.print(source, nullptr, objects);
  if (source.saved_as.empty() && !files_.is_wanted()) return;
  if (std::ssize(saving_) >= threads_) finish_oldest_saving();
  saving_.push_back(std::async(std::launch::async,
                               [this, source, picture = std::move(picture), objects = std::move(objects)]() mutable {
                                 files_.write(source, std::nullopt, picture, objects);
                                 if (source.saved_as.empty()) return;
                                 media::draw_boxes(picture, objects);
                                 media::write_picture(source.saved_as, picture);
                               }));
}

/// A fault here, such as a full disk, would strike every later picture too, so it ends the run.
void DetectRun::finish_oldest_saving() {
  saving_.front().get();
  saving_.pop_front();
}

}  // namespace kiln::cli
