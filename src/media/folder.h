#pragma once

#include <filesystem>
#include <vector>

namespace kiln::media {

enum class MediaKind { picture, video, playlist, other };

/// How far kind_of() goes to find a video under another name.
enum class Look {
  quick,      ///< not at all
  for_video,  ///< into each file that is not named as a picture
  thorough,   ///< into those too
};

/// By the extension and, where that is not a picture's, by the content.
MediaKind kind_of(const std::filesystem::path& file, Look look = Look::quick);

/// The files directly in `folder`, hidden ones aside, in the order of their names. Throws Error if it cannot be read.
std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder);

/// The same for the folders in it.
std::vector<std::filesystem::path> folders_in(const std::filesystem::path& folder);
/// files_in() of `folder` and of every folder below it.
std::vector<std::filesystem::path> files_under(const std::filesystem::path& folder);

/// Those of files_in() that are pictures.
std::vector<std::filesystem::path> pictures_in(const std::filesystem::path& folder);

/// With its parents. An Error names the folder and the cause.
void make_folder(const std::filesystem::path& folder);

}  // namespace kiln::media
