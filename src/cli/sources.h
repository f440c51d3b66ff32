#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::cli {

/// A file for `detect`.
struct Source {
  std::filesystem::path file;
  bool is_video = false;
  std::filesystem::path saved_as;  ///< empty where it is not to be saved
  std::string stem{};              ///< of its label file and its crops
};

/// The paths of a list with one on each line, or with a NUL after each as `find -print0` writes it.
std::vector<std::filesystem::path> listed_paths(std::string_view bytes);

/// The files that `arguments` name, with a folder's pictures and videos in its place. "-" stands for the list on
/// standard input. Throws Error where there are none.
std::vector<Source> find_sources(const std::vector<std::string>& arguments);

/// At most `bytes` of a name, cut between two characters.
std::string shortened(const std::string& name, size_t bytes);

/// Makes `folder`, and gives each source a name of its own there. Throws Error for a source's own folder.
void choose_saved_names(std::vector<Source>& sources, const std::filesystem::path& folder);

}  // namespace kiln::cli
