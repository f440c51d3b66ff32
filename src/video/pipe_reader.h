#pragma once

#include <atomic>
#include <cstddef>
#include <string>

namespace kiln::video {

/// Reads a named pipe in a way that another thread can stop, also while no writer has come.
class PipeReader {
 public:
  /// `start` is what was already taken from the pipe, and is read first.
  PipeReader(const std::string& path, const std::atomic<bool>& stop, std::string start = {});
  PipeReader(const PipeReader&) = delete;
  PipeReader& operator=(const PipeReader&) = delete;
  ~PipeReader();

  /// Waits for at least one byte. Returns 0 at the end, and when stopped.
  size_t read(void* target, size_t most);

 private:
  int descriptor_;
  const std::atomic<bool>& stop_;
  std::string start_;
  size_t given_of_start_ = 0;
  bool has_had_writer_;
};

}  // namespace kiln::video
