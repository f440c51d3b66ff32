#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "video/pipe_reader.h"

namespace kiln::cli {

/// A picture, a video or a camera for `detect`.
struct Source {
  std::filesystem::path file;  ///< or an address, with "***" for any password
  bool is_video = false;
  std::string address{};  ///< as it was given; empty for a file

  /// Of a pipe: what was read to tell its kind, and for a picture all of it.
  std::string content{};
  std::shared_ptr<video::PipeReader> pipe{};  ///< keeps the writer's end open
  bool is_pipe = false;

  std::filesystem::path saved_as{};  ///< empty where it is not to be saved
  std::string stem{};                ///< of its label file and its crops

  /// For the names of its outputs: a file's stem, or an address's host and path.
  std::string short_name() const;
};

/// The paths of a list with one on each line, or with a NUL after each as `find -print0` writes it.
std::vector<std::filesystem::path> listed_paths(std::string_view bytes);

/// At most `bytes` of a name, cut between two characters.
std::string shortened(const std::string& name, size_t bytes);

/// Gives each source a name of its own in the folder of --save.
class SavedNames {
 public:
  /// Makes the folder. Throws Error for a source's own folder. Files that are there already are replaced only with
  /// `is_last`, since a source that is yet to be listed may be one of them.
  void choose(std::vector<Source>& sources, const std::filesystem::path& folder, bool is_last);

 private:
  std::set<std::filesystem::path> taken_;
  std::map<std::filesystem::path, int> copies_;
};

}  // namespace kiln::cli
