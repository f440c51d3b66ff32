#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/escape.h"
#include "base/text.h"
#include "kiln/engine.h"
#include "kiln/error.h"

namespace kiln::cli {

/// Writes a result to standard output, and ends the line. Names in it must be escaped already.
void print_line(std::string_view line);
/// Writes "error: ..." and "hint: ..." to standard error, escaped.
void print_error(const Error& error);
/// Sends the library's notes and warnings to standard error, and with `verbose` its debugging messages too.
void print_log_messages(bool verbose);

/// The columns of standard error; 80 where that is no terminal.
size_t terminal_width();

/// "1.5 MB", in powers of 1000.
std::string format_bytes(int64_t bytes);

double seconds_since(std::chrono::steady_clock::time_point start);

/// Aligned columns. Cells are escaped.
class Table {
 public:
  /// A heading that starts with '>' aligns its column to the right.
  explicit Table(std::vector<std::string> headings);
  void add(const std::vector<std::string>& cells);
  void print() const;

 private:
  std::vector<bool> aligns_right_;
  std::vector<std::vector<std::string>> rows_;
};

/// A line on standard error that redraws itself, if that is a terminal. It goes with the object.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// A `total` of 0 is unknown.
  void show(std::string_view stage, int64_t done, int64_t total);
  /// Valid while the bar lives.
  ProgressCallback callback();

 private:
  std::chrono::steady_clock::time_point last_drawn_;
  std::string last_stage_;
};

}  // namespace kiln::cli
