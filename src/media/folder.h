#pragma once

#include <filesystem>
#include <vector>

namespace kiln::media {

enum class MediaKind { picture, video, other };

/// By the extension and, where that is not a picture's, by the first bytes.
MediaKind kind_of(const std::filesystem::path& file);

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
