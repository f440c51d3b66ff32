#include "cli/sources.h"

#include <algorithm>
#include <climits>
#include <iostream>
#include <iterator>
#include <map>
#include <set>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "media/folder.h"
#include "media/picture.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;
using media::MediaKind;

void add_folder(const fs::path& folder, std::vector<Source>& sources) {
  const size_t before = sources.size();
  int64_t others = 0;
  for (const fs::path& file : media::files_in(folder)) {
    const MediaKind kind = media::kind_of(file);
    if (kind == MediaKind::other) {
      ++others;
    } else {
      sources.push_back({file, kind == MediaKind::video});
    }
  }
  if (sources.size() == before) {
    log_warning("{}: there are no pictures or videos directly in this folder", folder.string());
  } else if (others > 0) {
    log_note("{}: passing over {} of other kinds", folder.string(), counted(others, "file"));
  }
  if (const int64_t inner = std::ssize(media::folders_in(folder)); inner > 0) {
    log_note("{}: passing over {}; `find DIR -type f | kiln detect MODEL -` reaches them", folder.string(),
             counted(inner, "subfolder"));
  }
}

void add_path(const fs::path& path, std::vector<Source>& sources) {
  if (is_folder(path)) {
    add_folder(path, sources);
  } else {
    sources.push_back({path, file_exists(path) && media::kind_of(path) == MediaKind::video});
  }
}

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

std::vector<Source> find_sources(const std::vector<std::string>& arguments) {
  std::vector<Source> sources;
  for (const std::string& argument : arguments) {
    if (argument != "-") {
      add_path(argument, sources);
      continue;
    }
    const std::string bytes(std::istreambuf_iterator<char>(std::cin), {});
    if (media::starts_a_picture(bytes)) throw Error("standard input holds a picture", "give a list of files there");
    for (const fs::path& path : with_context("standard input", [&] { return listed_paths(bytes); }))
      add_path(path, sources);
  }
  if (sources.empty()) fail("there is nothing to detect in");
  return sources;
}

std::string shortened(const std::string& name, size_t bytes) {
  size_t size = std::min(name.size(), bytes);
  while (size > 0 && (name[size] & 0xc0) == 0x80) --size;
  return name.substr(0, size);
}

void choose_saved_names(std::vector<Source>& sources, const fs::path& folder) {
  media::make_folder(folder);
  std::error_code ignored;
  const fs::path real_folder = fs::canonical(folder, ignored);
  std::set<fs::path> taken;
  std::map<fs::path, int> copies;
  for (Source& source : sources) {
    if (fs::canonical(source.file, ignored).parent_path() == real_folder ||
        fs::equivalent(fs::absolute(source.file, ignored).parent_path(), folder, ignored)) {
      throw Error(fmt::format("{}: saving there could replace the originals", folder.string()),
                  "give --save another folder");
    }
    const std::string stem = source.file.stem(), extension = saved_extension(source);
    const fs::path plain = folder / fitted_name(stem, extension);
    source.saved_as = plain;
    while (!taken.insert(source.saved_as).second) {
      source.saved_as = folder / fitted_name(stem, fmt::format("-{}{}", ++copies[plain] + 1, extension));
    }
  }
}

}  // namespace kiln::cli
