#include "cli/terminal.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <mutex>
#include <set>
#include <system_error>

#include "base/error.h"
#include "base/text.h"
#include "kiln/log.h"

namespace kiln::cli {
namespace {

std::mutex screen_mutex;
bool bar_is_showing = false;

void put(std::FILE* stream, std::string_view text) { std::fwrite(text.data(), 1, text.size(), stream); }

void erase_bar() {
  if (bar_is_showing) put(stderr, "\r\033[K");
  bar_is_showing = false;
}

/// Later lines are indented, so that a name with a line break cannot pass for a message of its own.
void print_message(std::string_view label, std::string_view message) {
  const std::lock_guard lock(screen_mutex);
  erase_bar();
  std::string prefix = fmt::format("{}: ", label);
  for (const std::string_view line : lines_of(message)) {
    put(stderr, prefix + escaped(line) + "\n");
    prefix = "  ";
  }
}

size_t character_count(std::string_view text) {
  size_t count = 0;
  for (; !text.empty(); ++count) take_code_point(text);
  return count;
}

}  // namespace

size_t terminal_width() {
  constexpr size_t usual = 80;
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : usual;
}

void print_line(std::string_view line) {
  const std::lock_guard lock(screen_mutex);
  if (bar_is_showing && isatty(STDOUT_FILENO) != 0) erase_bar();
  put(stdout, line);
  put(stdout, "\n");
  if (std::fflush(stdout) != 0) fail("cannot write to standard output: {}", std::generic_category().message(errno));
}

void print_error(const Error& error) {
  print_message("error", error.what());
  if (!error.hint().empty()) print_message("hint", error.hint());
}

void print_log_messages(bool verbose) {
  // A command may read a model more than once, and one telling is enough.
  set_log_callback([verbose, told = std::set<std::string>()](LogLevel level, std::string_view message) mutable {
    if (level != LogLevel::debug && !told.emplace(message).second) return;
    if (level == LogLevel::warning) print_message("warning", message);
    if (level == LogLevel::note) print_message("note", message);
    if (level == LogLevel::debug && verbose) print_message("debug", message);
  });
}

std::string format_bytes(int64_t bytes) {
  constexpr std::array units{"kB", "MB", "GB", "TB"};
  if (bytes < 1000) return fmt::format("{} B", bytes);
  double amount = static_cast<double>(bytes) / 1000;
  size_t unit = 0;
  for (; amount >= 1000 && unit + 1 < units.size(); ++unit) amount /= 1000;
  return fmt::format("{:.1f} {}", amount, units[unit]);
}

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Table::Table(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    aligns_right_.push_back(heading.starts_with('>'));
    if (aligns_right_.back()) heading.erase(0, 1);
  }
  add(headings);
}

void Table::add(const std::vector<std::string>& cells) {
  KILN_ASSERT(cells.size() == aligns_right_.size());
  std::vector<std::string>& row = rows_.emplace_back();
  for (const std::string& cell : cells) row.push_back(escaped(cell));
}

void Table::print() const {
  std::vector<size_t> widths(aligns_right_.size());
  for (const auto& row : rows_) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], character_count(row[column]));
    }
  }
  for (const auto& row : rows_) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - character_count(row[column]), ' ');
      line += aligns_right_[column] ? padding + row[column] : row[column] + padding;
      line += "  ";
    }
    print_line(line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

ProgressBar::~ProgressBar() {
  const std::lock_guard lock(screen_mutex);
  erase_bar();
}

void ProgressBar::show(std::string_view stage, int64_t done, int64_t total) {
  constexpr auto redraw_interval = std::chrono::milliseconds(80);
  constexpr int64_t bar_width = 30;
  static const bool on_terminal = isatty(STDERR_FILENO) != 0;
  if (!on_terminal) return;

  const std::lock_guard lock(screen_mutex);
  const auto now = std::chrono::steady_clock::now();
  if (bar_is_showing && stage == last_stage_ && now - last_drawn_ < redraw_interval) return;
  last_drawn_ = now;
  last_stage_ = stage;

  std::string line = escaped(stage);
  if (total > 0) {
    const int64_t filled = std::clamp<int64_t>(done, 0, total) * bar_width / total;
    line += fmt::format(" [{:<{}}] {}/{}", std::string(filled, '#'), bar_width, done, total);
  } else if (done > 0) {
    line += fmt::format(" {}", done);
  }
  put(stderr, "\r" + line.substr(0, terminal_width() - 1) + "\033[K");
  bar_is_showing = true;
}

ProgressCallback ProgressBar::callback() {
  return [this](std::string_view stage, int64_t done, int64_t total) { show(stage, done, total); };
}

}  // namespace kiln::cli
