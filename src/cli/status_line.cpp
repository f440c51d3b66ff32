#include "cli/status_line.h"

#include <fmt/core.h>

namespace kiln::cli {
namespace {

std::string status_text(const SourceStatus& status) {
  using State = SourceStatus::State;
  if (status.state != State::running) {
    return fmt::format("{} {}", status.name, status.state == State::reconnecting ? "reconnecting" : "connecting");
  }
  if (status.is_live) {
    return fmt::format("{} {:4.1f}/s {:3.0f} ms {} dropped", status.name, status.rate, 1000 * status.delay,
                       status.dropped);
  }
  const std::string length = status.length > 0 ? fmt::format(" of {}", status.length) : "";
  return fmt::format("{} {:4.1f}/s {}{}", status.name, status.rate, status.frames, length);
}

}  // namespace

void StatusLine::update(const std::function<std::vector<SourceStatus>()>& statuses) {
  constexpr double between_drawings = 0.25, between_pages = 2;
  constexpr std::string_view separator = " | ";
  if (seconds_since(last_drawn_) < between_drawings) return;
  last_drawn_ = std::chrono::steady_clock::now();

  const size_t width = terminal_width();
  std::vector<std::string> pages;
  for (const SourceStatus& status : statuses()) {
    if (status.state == SourceStatus::State::waiting || status.state == SourceStatus::State::ended) continue;
    const std::string text = status_text(status);
    if (pages.empty() || pages.back().size() + separator.size() + text.size() >= width) {
      pages.push_back(text);
    } else {
      pages.back().append(separator).append(text);
    }
  }
  if (!pages.empty()) bar_.show(pages[static_cast<size_t>(seconds_since(start_) / between_pages) % pages.size()], 0, 0);
}

}  // namespace kiln::cli
