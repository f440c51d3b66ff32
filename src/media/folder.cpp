#include "media/folder.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <set>

#include "base/error.h"
#include "media/picture.h"

namespace kiln::media {
namespace {

namespace fs = std::filesystem;

// Formats that Kiln cannot read count too, so that such a picture is reported and not passed over.
constexpr std::array picture_extensions{".png",  ".bmp", ".webp", ".tif", ".tiff", ".heic", ".heif",
                                        ".avif", ".pgm", ".ppm",  ".pbm", ".pnm",  ".jp2",  ".jxl"};
constexpr std::array video_extensions{".mp4",  ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg",
                                      ".mpeg", ".ts",  ".mts", ".wmv", ".flv",  ".3gp", ".gif"};

bool holds_a_picture(const fs::path& file) {
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored)) return false;  // a pipe would lose the bytes
  std::array<char, 16> start{};
  std::ifstream stream(file, std::ios::binary);
  stream.read(start.data(), start.size());
  return starts_a_picture({start.data(), static_cast<size_t>(stream.gcount())});
}

struct Listing {
  std::vector<fs::path> files, folders;
};

Listing list_folder(const fs::path& folder) {
  Listing listing;
  std::error_code error, ignored;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (entry->path().filename().string().starts_with('.')) continue;
    if (entry->is_directory(ignored)) listing.folders.push_back(entry->path());
    // A broken link stays in, to be reported.
    if (entry->is_regular_file(ignored) || !entry->exists(ignored)) listing.files.push_back(entry->path());
  }
  if (error) fail("{}: cannot list the folder: {}", folder.string(), error.message());
  std::sort(listing.files.begin(), listing.files.end());
  std::sort(listing.folders.begin(), listing.folders.end());
  return listing;
}

}  // namespace

MediaKind kind_of(const fs::path& file) {
  const auto is_among = [extension = extension_of(file)](const auto& extensions) {
    return std::find(extensions.begin(), extensions.end(), extension) != extensions.end();
  };
  if (has_jpeg_name(file) || is_among(picture_extensions) || holds_a_picture(file)) return MediaKind::picture;
  return is_among(video_extensions) ? MediaKind::video : MediaKind::other;
}

std::vector<fs::path> files_in(const fs::path& folder) { return list_folder(folder).files; }

std::vector<fs::path> folders_in(const fs::path& folder) { return list_folder(folder).folders; }

std::vector<fs::path> files_under(const fs::path& folder) {
  std::vector<fs::path> files, folders{folder};
  std::set<fs::path> seen;  // links may lead in a circle
  for (size_t next = 0; next < folders.size(); ++next) {
    std::error_code ignored;
    if (!seen.insert(fs::canonical(folders[next], ignored)).second) continue;
    const Listing listing = list_folder(folders[next]);
    files.insert(files.end(), listing.files.begin(), listing.files.end());
    folders.insert(folders.end(), listing.folders.begin(), listing.folders.end());
  }
  return files;
}

std::vector<fs::path> pictures_in(const fs::path& folder) {
  std::vector<fs::path> files = files_in(folder);
  std::erase_if(files, [](const fs::path& file) { return kind_of(file) != MediaKind::picture; });
  return files;
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail("{}: cannot make the folder: {}", folder.string(), error.message());
}

}  // namespace kiln::media
