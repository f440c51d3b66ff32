#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <vector>

#include "cli/model_options.h"
#include "cli/result_text.h"
#include "cli/sources.h"

namespace kiln::cli {

/// The label files and the crops that `detect` writes for each picture or frame.
class ResultFiles {
 public:
  void declare(Options& options);

  /// Makes the folders, and gives each source its stem. Throws Error where a file could replace an input.
  void prepare(std::vector<Source>& sources, const ModelOptions& model);
  bool is_wanted() const { return !label_folder_.empty() || !crop_folder_.empty(); }
  bool needs_pixels() const { return !crop_folder_.empty(); }
  /// Any thread may call it.
  void write(const Source& source, std::optional<int64_t> frame, const media::Picture& picture,
             const Objects& objects) const;

 private:
  bool take_stem(const std::string& stem, bool is_video);

  std::filesystem::path label_folder_, crop_folder_;
  bool with_scores_ = false;
  std::set<std::string> stems_, video_stems_;
  std::set<std::string> numbered_stems_;  ///< "a" for the stem "a_1"
};

}  // namespace kiln::cli
