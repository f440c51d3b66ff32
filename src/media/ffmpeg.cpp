#include "media/ffmpeg.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "base/error.h"

namespace kiln::media {
namespace {

std::string next_line(std::FILE* file) {
  std::string line;
  for (int letter = std::getc(file); letter != EOF && letter != '\n'; letter = std::getc(file)) {
    line += static_cast<char>(letter);
  }
  return line;
}

int wait_for(pid_t process) {
  int status = 0;
  while (waitpid(process, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

[[noreturn]] void cannot_start(const std::string& program, int code) {
  throw Error(fmt::format("this file needs FFmpeg, and `{}` cannot be started: {}", program,
                          std::generic_category().message(code)),
              code == ENOENT ? "install it: `sudo apt install ffmpeg`" : "");
}

}  // namespace

FfmpegProcess::FfmpegProcess(const std::string& program, std::vector<std::string> arguments) {
  // Unlike a pipe, a socket can be written without the risk of SIGPIPE.
  std::array<int, 2> ends{};
  messages_.reset(fdopen(memfd_create("ffmpeg-messages", MFD_CLOEXEC), "r"));
  if (!messages_ || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) cannot_start(program, errno);
  channel_.reset(fdopen(ends[0], "r"));
  if (!channel_) throw std::bad_alloc();

  arguments.insert(arguments.begin(), {program, "-loglevel", "error"});
  std::vector<char*> pointers(arguments.size() + 1);
  for (size_t index = 0; index < arguments.size(); ++index) pointers[index] = arguments[index].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(messages_.get()), STDERR_FILENO);
  const int code = posix_spawnp(&process_, program.c_str(), &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (code != 0) cannot_start(program, code);
}

FfmpegProcess::~FfmpegProcess() {
  if (process_ == 0) return;
  kill(process_, SIGKILL);
  wait_for(process_);
}

std::string FfmpegProcess::read_line() { return next_line(channel_.get()); }

bool FfmpegProcess::read(void* target, size_t size) { return std::fread(target, 1, size, channel_.get()) == size; }

void FfmpegProcess::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = send(fileno(channel_.get()), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) fail("FFmpeg stopped early: {}", finish());
    if (sent > 0) bytes.remove_prefix(sent);
  }
}

void FfmpegProcess::end_input() { shutdown(fileno(channel_.get()), SHUT_WR); }

std::string FfmpegProcess::finish() {
  if (process_ == 0) return {};
  end_input();
  const int status = wait_for(std::exchange(process_, 0));
  std::rewind(messages_.get());
  std::string complaint;
  while (std::feof(messages_.get()) == 0 && std::ferror(messages_.get()) == 0) {
    if (std::string line = next_line(messages_.get()); !line.empty()) complaint = std::move(line);
  }
  if (status != 0) fail("FFmpeg failed: {}", complaint.empty() ? "it gave no reason" : complaint);
  return complaint;
}

}  // namespace kiln::media
