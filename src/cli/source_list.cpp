#include "cli/source_list.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "media/folder.h"
#include "media/picture.h"
#include "media/series.h"
#include "video/address.h"

namespace kiln::cli {
namespace {

namespace fs = std::filesystem;
using media::MediaKind;

constexpr auto moment = std::chrono::milliseconds(50);
constexpr size_t piece_bytes = 1 << 16, telling_bytes = 16;

/// Reads until it is clear that the pipe holds no single picture, or else to its end.
Source read_pipe(const std::string& path, const std::atomic<bool>& stop) {
  constexpr size_t most_bytes = size_t{1} << 30;
  Source source{.file = path, .is_video = true, .is_pipe = true};
  try {
    source.pipe = std::make_shared<video::PipeReader>(path, stop);
  } catch (const Error&) {
    return source;  // the pipeline will name the cause
  }
  std::string& content = source.content;
  std::array<char, piece_bytes> piece{};
  for (size_t looked_at = 0, count = 0; (count = source.pipe->read(piece.data(), piece.size())) > 0;) {
    content.append(piece.data(), count);
    if (content.size() < std::max(telling_bytes, looked_at + looked_at / 8)) continue;
    looked_at = content.size();
    if (!media::starts_a_picture(content) || media::starts_a_series(content) || looked_at > most_bytes) return source;
  }
  source.is_video = media::starts_a_series(content);
  source.pipe.reset();
  return source;
}

bool is_utf16(std::string_view bytes) { return bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"); }

void require_list(std::string_view start) {
  const auto is_binary = [](unsigned char c) { return c > 0 && c < ' ' && c != '\t' && c != '\n' && c != '\r'; };
  const char* hint = "give a list of sources there, or name /dev/stdin as the source";
  if (media::starts_a_picture(start)) throw Error("standard input holds a picture", hint);
  const bool is_video =
      start.starts_with(std::string_view("\0\0", 2)) || std::ranges::any_of(start.substr(0, telling_bytes), is_binary);
  if (is_video && !is_utf16(start)) throw Error("standard input holds no list", hint);
}

}  // namespace

SourceList::SourceList(const std::vector<std::string>& arguments) {
  for (const std::string& argument : arguments) {
    if (argument == "-") {
      reads_input_ = true;
    } else if (reads_input_) {
      after_input_.push_back(argument);
    } else {
      add(argument, true);
    }
  }
}

void SourceList::add(const std::string& name, bool is_argument) {
  const video::SourceKind kind = video::kind_of_source(name);
  if (kind == video::SourceKind::pipe) {
    entries_.push_back({{}, std::async(std::launch::async, read_pipe, name, std::cref(is_abandoned_))});
  } else if (kind != video::SourceKind::file) {
    entries_.push_back({{.file = video::without_password(name), .is_video = true, .address = name}});
  } else if (is_folder(name)) {
    add_folder(name);
  } else {
    // A list can be long, and reading each of its pictures twice would hold up the first result.
    const MediaKind content = media::kind_of(name, is_argument ? media::Look::thorough : media::Look::for_video);
    entries_.push_back({{name, file_exists(name) && (content == MediaKind::video || content == MediaKind::playlist)}});
  }
}

void SourceList::add_folder(const fs::path& folder) {
  const size_t before = entries_.size();
  int64_t others = 0;
  for (const fs::path& file : media::files_in(folder)) {
    const MediaKind kind = media::kind_of(file, media::Look::for_video);
    if (kind == MediaKind::picture || kind == MediaKind::video) {
      entries_.push_back({{file, kind == MediaKind::video}});
    } else {
      ++others;
    }
  }
  if (entries_.size() == before) {
    log_warning("{}: there are no pictures or videos directly in this folder", folder.string());
  } else if (others > 0) {
    log_note("{}: passing over {} of other kinds", folder.string(), counted(others, "file"));
  }
  if (const int64_t inner = std::ssize(media::folders_in(folder)); inner > 0) {
    log_note("{}: passing over {}; `find DIR -type f | kiln detect MODEL -` reaches them", folder.string(),
             counted(inner, "subfolder"));
  }
}

/// Until the list pauses or ends. One that never pauses is cut short, so that it is answered too.
void SourceList::read_input() {
  constexpr size_t most_bytes = size_t{1} << 28;
  // A list that is seen whole gets the same names for its outputs each time.
  const int pause_in_milliseconds = has_had_any_ ? 20 : 250;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(500);
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  std::array<char, piece_bytes> piece{};
  while (reads_input_ && unread_.size() < most_bytes && std::chrono::steady_clock::now() < deadline &&
         poll(&input, 1, pause_in_milliseconds) > 0) {
    const ssize_t count = read(STDIN_FILENO, piece.data(), piece.size());
    if (count > 0) unread_.append(piece.data(), count);
    reads_input_ = count > 0 || (count < 0 && (errno == EINTR || errno == EAGAIN));
    if (!unread_.empty() && !std::exchange(has_checked_input_, true)) require_list(unread_);
  }
  add_listed(!reads_input_);
  if (unread_.size() >= most_bytes) throw Error("standard input holds no list", "give one source on each line");
}

void SourceList::add_listed(bool is_at_end) {
  if (is_utf16(unread_) && !is_at_end) return;
  has_nuls_ = has_nuls_ || unread_.find('\0') != std::string::npos;
  const size_t whole =
      is_at_end ? unread_.size() : (has_nuls_ ? unread_.rfind('\0') : unread_.find_last_of("\r\n")) + 1;
  const auto paths = with_context("standard input", [&] { return listed_paths({unread_.data(), whole}); });
  unread_.erase(0, whole);
  for (const fs::path& path : paths) add(path, false);
}

std::vector<Source> SourceList::next() {
  if (reads_input_) read_input();
  for (const std::string& argument : std::exchange(after_input_, {})) add(argument, true);
  const auto deadline = std::chrono::steady_clock::now() + moment;
  std::vector<Source> known;
  std::deque<Entry> waiting;
  for (Entry& entry : entries_) {
    if (entry.from_pipe.valid() && entry.from_pipe.wait_until(deadline) == std::future_status::ready) {
      entry.source = entry.from_pipe.get();
    }
    if (entry.from_pipe.valid() || (!entry.source.is_video && !waiting.empty())) {
      waiting.push_back(std::move(entry));
    } else {
      known.push_back(std::move(entry.source));
    }
  }
  entries_ = std::move(waiting);
  has_had_any_ = has_had_any_ || !known.empty();
  if (is_done() && !has_had_any_) fail("there is nothing to detect in");
  return known;
}

}  // namespace kiln::cli
