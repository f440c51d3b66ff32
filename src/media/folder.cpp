#include "media/folder.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "media/picture.h"
#include "media/series.h"
#include "video/input.h"

namespace kiln::media {
namespace {

namespace fs = std::filesystem;

// Formats that Kiln cannot read count too, so that such a picture is reported and not passed over.
constexpr std::array picture_extensions{".png",  ".bmp", ".webp", ".tif", ".tiff", ".heic", ".heif",
                                        ".avif", ".pgm", ".ppm",  ".pbm", ".pnm",  ".jp2",  ".jxl"};
constexpr std::array video_extensions{".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi",  ".mpg",  ".mpeg", ".ts",
                                      ".mts", ".wmv", ".flv", ".3gp", ".gif",  ".h264", ".h265", ".hevc"};

constexpr std::array playlist_extensions{".m3u8", ".m3u", ".mpd", ".sdp", ".ffconcat"};

/// What the content says, as far as it is looked at.
MediaKind kind_of_content(const fs::path& file, Look look, bool has_video_name) {
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored)) return MediaKind::other;  // a pipe would lose the bytes
  std::array<char, 1024> buffer{};
  std::ifstream stream(file, std::ios::binary);
  stream.read(buffer.data(), buffer.size());
  const std::string_view start(buffer.data(), static_cast<size_t>(stream.gcount()));
  if (starts_a_picture(start.substr(0, 16))) {
    return look != Look::quick && starts_a_series(read_file(file).bytes) ? MediaKind::video : MediaKind::picture;
  }
  // A folder may have a label file for each picture, and FFmpeg would take long over them.
  const bool is_text = start.find('\0') == std::string_view::npos && !start.starts_with("YUV4MPEG");
  const bool is_video = has_video_name || (look != Look::quick && !is_text && video::holds_video(file));
  return is_video ? MediaKind::video : MediaKind::other;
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

MediaKind kind_of(const fs::path& file, Look look) {
  const auto is_among = [extension = extension_of(file)](const auto& extensions) {
    return std::find(extensions.begin(), extensions.end(), extension) != extensions.end();
  };
  const bool has_picture_name = has_jpeg_name(file) || is_among(picture_extensions);
  if (has_picture_name && look != Look::thorough) return MediaKind::picture;
  const MediaKind content = kind_of_content(file, look, is_among(video_extensions));
  if (content != MediaKind::other) return content;
  if (has_picture_name) return MediaKind::picture;
  return is_among(video_extensions)      ? MediaKind::video
         : is_among(playlist_extensions) ? MediaKind::playlist
                                         : MediaKind::other;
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
