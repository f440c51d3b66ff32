#pragma once

#include <atomic>

#include "cli/result_text.h"
#include "cli/sources.h"
#include "kiln/pipeline.h"

namespace kiln::cli {

/// Writes a run's results to standard output, and counts them. Any thread may use it.
class ResultPrinter {
 public:
  /// `detector` gives the labels, and must outlive it.
  ResultPrinter(const Detector& detector, bool json) : detector_(detector), json_(json) {}

  Objects labelled(std::vector<Detection> found) const;
  /// `frame` is null for a picture.
  void print(const Source& source, const PipelineResult* frame, const Objects& objects);
  void print_failure(const Source& source, const Error& error);

  int64_t picture_count() const { return picture_count_; }
  int64_t failure_count() const { return failure_count_; }

 private:
  const Detector& detector_;
  bool json_;
  std::atomic<int64_t> picture_count_ = 0, failure_count_ = 0;
};

}  // namespace kiln::cli
