#include "cli/trtexec/log.h"

#include <fmt/core.h>

#include <array>
#include <cstdio>
#include <ctime>

#include "cli/terminal.h"
#include "kiln/log.h"

namespace kiln::cli::trtexec {
namespace {

void log_line(char level, std::string_view text) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> time{};
  const size_t length = std::strftime(time.data(), time.size(), "%m/%d/%Y-%H:%M:%S", localtime_r(&now, &local));
  const std::string line = fmt::format("[{}] [{}] {}", std::string_view(time.data(), length), level, escaped(text));
  if (level == 'I' || level == 'V') return print_line(line);
  fmt::print(stderr, "{}\n", line);
}

}  // namespace

void log_info(std::string_view text) { log_line('I', text); }
void log_warning(std::string_view text) { log_line('W', text); }
void log_error(std::string_view text) { log_line('E', text); }

void forward_library_log(bool verbose) {
  set_log_callback([verbose](LogLevel level, std::string_view message) {
    if (level == LogLevel::debug && !verbose) return;
    log_line(level == LogLevel::debug ? 'V' : level == LogLevel::note ? 'I' : 'W', fmt::format("[Kiln] {}", message));
  });
}

}  // namespace kiln::cli::trtexec
