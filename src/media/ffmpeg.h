#pragma once

#include <sys/types.h>

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::media {

/// A running program of FFmpeg's, started without a shell. Its standard input and output are connected to this object.
class FfmpegProcess {
 public:
  /// Throws Error, saying what to install, where `program` is missing.
  FfmpegProcess(const std::string& program, std::vector<std::string> arguments);
  FfmpegProcess(const FfmpegProcess&) = delete;
  FfmpegProcess& operator=(const FfmpegProcess&) = delete;
  /// Ends the program, unless finish() has seen it end.
  ~FfmpegProcess();

  /// Without its line ending; empty at the end of the output.
  std::string read_line();
  /// False if the output ends first.
  bool read(void* target, size_t size);
  /// Throws Error if the program has stopped reading.
  void write(std::string_view bytes);

  void end_input();

  /// Ends the program's input and waits for it. Throws Error if it failed, and else returns its last complaint, if any.
  std::string finish();

 private:
  using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

  File channel_{nullptr, std::fclose};
  File messages_{nullptr, std::fclose};
  pid_t process_ = 0;
};

}  // namespace kiln::media
