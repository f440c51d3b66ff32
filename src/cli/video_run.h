#pragma once

#include <condition_variable>
#include <future>
#include <map>
#include <mutex>

#include "cli/result_files.h"
#include "cli/result_printer.h"
#include "video/writer.h"

namespace kiln::cli {

/// Adds the options for videos and cameras.
void declare_video_options(Options& options, PipelineOptions& target, bool can_track);

/// Gives videos to a Pipeline, and prints and saves their results on a thread of its own. However it ends, what was
/// saved so far is left playable.
class VideoRun {
 public:
  VideoRun(Pipeline pipeline, ResultPrinter& printer, const ResultFiles& files);
  VideoRun(const VideoRun&) = delete;
  VideoRun& operator=(const VideoRun&) = delete;
  /// Stops the videos that still run.
  ~VideoRun();

  void add(Source source);
  /// Throws what has ended the run early, if anything has.
  void check();
  /// Waits for the end of each video, or for an interruption. None may be added later.
  void finish();

 private:
  struct Video {
    Source source;
    std::optional<video::Writer> writer;
    bool has_last_sound = false;
    std::future<void> saving;
  };

  void take_results();
  void take(Video& video, PipelineResult result);
  void save(Video& video, const PipelineResult& result, const Objects& objects) const;
  static void finish_saving(Video& video);
  std::vector<SourceStatus> statuses();

  Pipeline pipeline_;
  ResultPrinter& printer_;
  const ResultFiles& files_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<size_t, Video> videos_;  ///< that have not ended
  bool is_complete_ = false, is_stopped_ = false;
  std::future<void> taking_;
};

}  // namespace kiln::cli
