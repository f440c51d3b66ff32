#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "base/bytes.h"

namespace kiln {

/// Maps a regular file, and reads anything else, such as a pipe. An Error names the file and the cause.
Blob read_file(const std::filesystem::path& path);
/// Takes a part of a mapped file out of the process's memory until it is next read. Other blobs stay as they are.
void release_pages(const Blob& blob);

/// Writes beside `path` and renames, so that a fault leaves the old file whole.
void write_file(const std::filesystem::path& path, std::span<const std::string_view> parts);
inline void write_file(const std::filesystem::path& path, std::string_view content) { write_file(path, {&content, 1}); }

/// A path, perhaps through a link, of the library or program that holds this code.
std::filesystem::path own_code_file();

}  // namespace kiln
