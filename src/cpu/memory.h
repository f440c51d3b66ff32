#pragma once

#include <cstdint>
#include <memory>

namespace kiln::cpu {

constexpr int64_t cache_line_bytes = 64;

/// Zeroed bytes that start on a cache line and may be read a vector past their end. Large ones lie on huge pages.
std::shared_ptr<char> allocate(int64_t bytes);

/// Gives the parts of a block of working memory their places, each on a cache line.
class ScratchLayout {
 public:
  /// The part's offset in bytes.
  template <class T>
  int64_t add(int64_t count) {
    const int64_t offset = bytes_;
    bytes_ += (count * static_cast<int64_t>(sizeof(T)) / cache_line_bytes + 1) * cache_line_bytes;
    return offset;
  }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

/// Rows that lie an odd number of cache lines apart fall in different sets of the cache.
constexpr int64_t spread_bytes(int64_t bytes) {
  return ((bytes + cache_line_bytes - 1) / cache_line_bytes | 1) * cache_line_bytes;
}

/// Sizes and pitches count bytes.
void copy_rows(const char* from, int64_t from_pitch, char* to, int64_t to_pitch, int64_t rows, int64_t bytes);

template <class T>
T* part_at(char* block, int64_t offset) {
  return reinterpret_cast<T*>(block + offset);
}

}  // namespace kiln::cpu
