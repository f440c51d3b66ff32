#pragma once

#include <atomic>
#include <deque>
#include <future>

#include "cli/sources.h"

namespace kiln::cli {

/// The sources that a command's arguments name, as they become known. A folder stands for its pictures and videos, and
/// "-" for the list on standard input.
class SourceList {
 public:
  explicit SourceList(const std::vector<std::string>& arguments);
  SourceList(const SourceList&) = delete;
  SourceList& operator=(const SourceList&) = delete;
  ~SourceList() { is_abandoned_ = true; }

  /// Those that have come since the last call, for which it waits a moment. Pictures keep their order. Throws Error
  /// where there were none in all.
  std::vector<Source> next();
  bool is_done() const { return !reads_input_ && entries_.empty(); }

 private:
  struct Entry {
    Source source;
    std::future<Source> from_pipe{};
  };

  void add(const std::string& name, bool is_argument);
  void add_folder(const std::filesystem::path& folder);
  void read_input();
  void add_listed(bool is_at_end);

  std::atomic<bool> is_abandoned_ = false;
  std::deque<Entry> entries_;
  std::vector<std::string> after_input_;  ///< the arguments behind "-", which wait for a quick list
  bool reads_input_ = false, has_checked_input_ = false, has_nuls_ = false, has_had_any_ = false;
  std::string unread_;
};

}  // namespace kiln::cli
