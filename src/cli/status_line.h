#pragma once

#include <functional>

#include "cli/terminal.h"
#include "kiln/pipeline.h"

namespace kiln::cli {

/// Shows each source's rate, delay and drops on a terminal. Where they do not fit on the line, they take turns.
class StatusLine {
 public:
  /// Calls `statuses` only when the line is due to be drawn again.
  void update(const std::function<std::vector<SourceStatus>()>& statuses);

 private:
  ProgressBar bar_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now(), last_drawn_;
};

}  // namespace kiln::cli
