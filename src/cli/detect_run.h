#pragma once

#include <deque>
#include <future>
#include <optional>
#include <vector>

#include "cli/detection.h"
#include "cli/result_files.h"

namespace kiln::cli {

/// Takes sources through a detector or a classifier. One that fails is reported, and the rest go on.
class DetectRun {
 public:
  DetectRun(BatchDetector detector, bool json, ResultFiles files = {});

  /// Returns how many of them failed.
  int64_t take(const std::vector<Source>& sources);

 private:
  void take_pictures(const std::vector<Source>& sources);
  void take_video(const Source& source);
  Objects labelled(const std::vector<Detection>& found) const;
  void report(const Source& source, std::optional<int64_t> frame, const Objects& objects);
  void report_failure(const Source& source, const Error& error);
  void start_saving(const Source& source, media::Picture picture, Objects objects);
  void finish_oldest_saving();

  BatchDetector detector_;
  bool json_;
  ResultFiles files_;
  int threads_;
  int64_t picture_count_ = 0, failure_count_ = 0;
  std::deque<std::future<void>> saving_;
};

}  // namespace kiln::cli
