#pragma once

#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace kiln {

/// Maps a regular file, and reads anything else, such as a pipe. An Error names the file and the cause.
Blob read_file(const std::filesystem::path& path);
/// read_file(), with the file kept open for private_copy() while the blob lives.
Blob hold_file(const std::filesystem::path& path);
/// A part of a blob, starting on a page, in memory that no write to a held file reaches. What such a write has cut off
/// reads as zeros, where the mapping would raise SIGBUS.
Blob private_copy(const Blob& part);
/// A copy that starts on a page, as a mapped file does.
Blob aligned_copy(std::string_view bytes);
/// Takes a part of a mapped file out of the process's memory until it is next read. Other blobs stay as they are.
void release_pages(const Blob& blob);

/// Throws Error where writing one of `outputs` would replace one of `inputs` or another output, under any name.
void check_outputs(const std::vector<std::filesystem::path>& outputs, const std::vector<std::filesystem::path>& inputs);
/// Throws what write_file() would for a folder, a missing folder or a lack of permission, before any work is spent.
void check_writable(const std::filesystem::path& path);

/// Writes beside `path` and renames, so that a fault leaves the old file whole.
void write_file(const std::filesystem::path& path, std::span<const std::string_view> parts);
inline void write_file(const std::filesystem::path& path, std::string_view content) { write_file(path, {&content, 1}); }

/// A hidden name beside `path` that nothing else uses, and that is short however long the name of `path` is.
std::filesystem::path temporary_beside(const std::filesystem::path& path);

/// Where a write to `path` lands: an absolute path with its links followed, also one whose target is yet to be made.
std::filesystem::path resolved(const std::filesystem::path& path);

// std::filesystem's tests throw where a name is too long or a folder is closed. These say no.
bool file_exists(const std::filesystem::path& path);
bool is_folder(const std::filesystem::path& path);

/// A path, perhaps through a link, of the library or program that holds this code.
std::filesystem::path own_code_file();

}  // namespace kiln
