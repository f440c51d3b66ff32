#pragma once

#include <deque>
#include <future>
#include <optional>
#include <vector>

#include "cli/detection.h"
#include "cli/source_list.h"
#include "cli/video_run.h"

namespace kiln::cli {

/// Takes sources through a detector or a classifier: the pictures in their order, and beside them all videos at once.
/// One that fails is reported, and the rest go on.
class DetectRun {
 public:
  /// Is given the sources that have become known, before they are run.
  using Prepare = std::function<void(std::vector<Source>&)>;

  DetectRun(BatchDetector detector, PipelineOptions video_options, bool json, const ResultFiles& files);

  /// Takes `first`, which is prepared, and then the rest of the list. Returns how many sources failed.
  int64_t take(std::vector<Source> first, SourceList& list, const Prepare& prepare = {});

 private:
  void take_known(std::vector<Source> sources, bool is_last);
  void start_videos(int64_t count, bool is_last);
  void take_files(const std::vector<Source>& pictures);
  void take_piped(const Source& source);
  void take_found(const Source& source, media::Picture picture, std::vector<Detection> found);
  void finish_oldest_saving();
  /// Throws where the run is to end early.
  void check();

  BatchDetector detector_;
  PipelineOptions video_options_;
  const ResultFiles& files_;
  ResultPrinter printer_;
  int threads_;
  int64_t source_count_ = 0;
  std::deque<std::future<void>> saving_;
  std::optional<VideoRun> videos_;
};

}  // namespace kiln::cli
