#include "base/disk_cache.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "base/files.h"
#include "base/hash.h"
#include "base/log.h"

namespace kiln::disk_cache {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t default_megabytes = 2048;
/// The folder is measured again once this process has stored this fraction of the bound.
constexpr uint64_t checks_per_bound = 16;

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

uint64_t size_bound() {
  const std::string_view text = setting("KILN_CACHE_MB");
  uint32_t megabytes = default_megabytes;
  std::from_chars(text.data(), text.data() + text.size(), megabytes);
  return uint64_t{megabytes} << 20;
}

fs::path cache_folder() {
  if (fs::path chosen = setting("KILN_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const fs::path caches = setting("XDG_CACHE_HOME"); !caches.empty()) return caches / "kiln";
  const fs::path home = setting("HOME");
  return home.empty() ? home : home / ".cache" / "kiln";
}

fs::path entry_path(std::string_view kind, std::string_view key) {
  const fs::path folder = cache_folder();
  return folder.empty() ? folder : folder / kind / (digest_of(key).hex() + ".entry");
}

struct Entry {
  fs::file_time_type last_use;
  uint64_t size = 0;
  fs::path path;
};

std::vector<fs::path> children(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) paths.push_back(*at);
  return paths;
}

/// Entries, and the temporary files of writes that were killed. Other files are not the cache's to remove.
std::vector<Entry> list_entries() {
  std::vector<Entry> entries;
  for (const fs::path& kind : children(cache_folder())) {
    for (const fs::path& path : children(kind)) {
      if (path.extension() != ".entry" && path.stem().stem().extension() != ".entry") continue;
      std::error_code error;
      Entry entry{fs::last_write_time(path, error), fs::file_size(path, error), path};
      if (!error) entries.push_back(std::move(entry));
    }
  }
  return entries;
}

/// Keeps the most recently used entries that fit in `room`.
void trim_to(uint64_t room) {
  std::vector<Entry> entries = list_entries();
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) { return a.last_use > b.last_use; });
  uint64_t total = 0;
  std::error_code ignored;
  for (const Entry& entry : entries) {
    total += entry.size;
    if (total > room) fs::remove(entry.path, ignored);
  }
}

/// Trims at a process's first store and now and then after, each time leaving room for the stores until the next.
void make_room(uint64_t size, uint64_t bound) {
  static std::atomic<bool> has_trimmed;
  static std::atomic<uint64_t> stored_since;
  const uint64_t spare = std::min(bound / checks_per_bound, bound - size);
  if (has_trimmed.exchange(true) && (stored_since += size) <= spare) return;
  stored_since = 0;
  trim_to(bound - size - spare);
}

}  // namespace

std::optional<Blob> find(std::string_view kind, std::string_view key) {
  const fs::path path = entry_path(kind, key);
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return std::nullopt;
  try {
    // The checksum comes last, so that the content keeps the mapping's alignment.
    const Blob entry = read_file(path);
    const size_t checksum_size = Digest().hex().size();
    if (entry.bytes.size() < checksum_size) return std::nullopt;
    const std::string_view content = entry.bytes.substr(0, entry.bytes.size() - checksum_size);
    if (!entry.bytes.ends_with(digest_of(content).hex())) return std::nullopt;
    fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
    return entry.sharing(content);
  } catch (const Error& error) {
    log_debug("cache: {}", error.what());
  }
  return std::nullopt;
}

void store(std::string_view kind, std::string_view key, std::string_view content) {
  const fs::path path = entry_path(kind, key);
  const std::string checksum = digest_of(content).hex();
  const uint64_t size = content.size() + checksum.size();
  const uint64_t bound = size_bound();
  if (path.empty() || size > bound) return;
  make_room(size, bound);
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  try {
    write_file(path, std::array<std::string_view, 2>{content, checksum});
  } catch (const Error& error) {
    log_debug("cache: {}", error.what());
  }
}

}  // namespace kiln::disk_cache
