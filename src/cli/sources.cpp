#include "cli/sources.h"

#include <algorithm>
#include <climits>

#include "base/files.h"
#include "base/text.h"
#include "media/folder.h"
#include "media/picture.h"
#include "video/address.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;

std::string saved_extension(const Source& source) {
  if (source.is_video) return ".mp4";
  return media::has_jpeg_name(source.file) ? source.file.extension() : ".png";
}

/// Shortens the stem where the name would be too long for a file.
std::string fitted_name(const std::string& stem, const std::string& ending) {
  return shortened(stem, NAME_MAX - ending.size()) + ending;
}

}  // namespace

std::vector<fs::path> listed_paths(std::string_view bytes) {
  const std::string list = decode_text(bytes);
  std::vector<fs::path> paths;
  if (list.find('\0') == std::string::npos) {
    for (const std::string_view line : lines_of(list)) {
      // Windows copies a path with quotes around it.
      if (!trimmed(line).empty()) paths.emplace_back(file_exists(line) ? line : unquoted(trimmed(line)));
    }
    return paths;
  }
  if (3 * std::count(list.begin(), list.end(), '\0') > std::ssize(list) + 8) check_text(list);  // UTF-16 with no mark
  for (size_t start = 0; start < list.size();) {
    const std::string path = list.c_str() + start;
    if (!trimmed(path).empty()) paths.emplace_back(path);
    start += path.size() + 1;
  }
  return paths;
}

std::string Source::short_name() const {
  std::string name = file;
  if (!video::is_address(name)) return file.stem();
  name.erase(0, name.find("://") + 3);
  name.erase(0, name.substr(0, name.find_first_of("/?#")).rfind('@') + 1);
  const size_t path = name.find('/');
  name.erase(std::min(name.find_first_of("?#"), name.size()));
  const bool has_extension = path < name.size() && fs::path(name).has_extension();
  if (has_extension) name.erase(name.rfind('.'));
  std::vector<std::string> words;
  for (const std::string_view word : split(name, "/:[]*&=;\\")) words.emplace_back(word);
  return words.empty() ? "stream" : joined(words, "_");
}

std::string shortened(const std::string& name, size_t bytes) {
  size_t size = std::min(name.size(), bytes);
  while (size > 0 && (name[size] & 0xc0) == 0x80) --size;
  return name.substr(0, size);
}

void SavedNames::choose(std::vector<Source>& sources, const fs::path& folder, bool is_last) {
  media::make_folder(folder);
  std::error_code ignored;
  const fs::path real_folder = fs::canonical(folder, ignored);
  for (Source& source : sources) {
    const bool is_stored = source.address.empty();
    if (is_stored && (fs::canonical(source.file, ignored).parent_path() == real_folder ||
                      fs::equivalent(fs::absolute(source.file, ignored).parent_path(), folder, ignored))) {
      throw Error(fmt::format("{}: saving there could replace the originals", folder.string()),
                  "give --save another folder");
    }
    const std::string stem = source.short_name(), extension = saved_extension(source);
    const fs::path plain = folder / fitted_name(stem, extension);
    source.saved_as = plain;
    // What a camera saw cannot be made again.
    const bool may_replace = is_last && is_stored && !(source.is_pipe && source.is_video);
    while ((!may_replace && file_exists(source.saved_as)) || !taken_.insert(source.saved_as).second) {
      source.saved_as = folder / fitted_name(stem, fmt::format("-{}{}", ++copies_[plain] + 1, extension));
    }
  }
}

}  // namespace kiln::cli
