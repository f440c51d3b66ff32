#include "nvdec/pending_frames.h"

#include <algorithm>

#include "base/error.h"

namespace kiln::nvdec {

namespace av = video::av;

int64_t PendingFrames::add(const av::Packet& packet) {
  // Twice the fields that a stream may hold back.
  constexpr int most_pending = 64;
  const bool is_timed = packet.pts != av::no_timestamp;
  if (added_ == 0) has_own_timestamps_ = is_timed;
  if (has_own_timestamps_ && !is_timed) fail("only some of its frames have timestamps");
  if (++added_since_shown_ > most_pending) fail("it gives no frames");
  // Without timestamps of their own, frames take the packets' times in the order in which they are shown.
  const int64_t label = has_own_timestamps_ ? packet.pts : added_;
  if (added_++ == 0) first_label_ = label;

  // An edit list starts a video in the middle of a group. A frame ahead of the first key frame refers to earlier ones.
  const bool is_cut = (packet.flags & av::discarded_packet) != 0,
             is_leading = label < first_label_ && added_ < most_pending;
  if (is_leading && !is_cut && !is_live_) fail("it starts in the middle of a group of frames");
  entries_.push_back({label, has_own_timestamps_ ? packet.pts : packet.dts, !is_cut && !is_leading});
  if (entries_.size() > most_pending) entries_.pop_front();
  return label;
}

std::optional<int64_t> PendingFrames::take(int64_t label, bool is_progressive) {
  if (entries_.empty()) fail("it gives more frames than there are");
  added_since_shown_ = 0;
  auto found = has_own_timestamps_ ? std::ranges::find(entries_, label, &Entry::label) : entries_.end();
  if (found == entries_.end()) found = std::ranges::min_element(entries_, {}, &Entry::label);
  const Entry shown = *found;
  entries_.erase(found);
  const auto is_passed = [&](const Entry& entry) { return entry.label < shown.label; };
  const auto is_lost = [&](const Entry& entry) { return is_passed(entry) && entry.is_wanted; };
  if (!is_live_ && is_progressive && std::ranges::any_of(entries_, is_lost)) fail("it passes over a frame");
  std::erase_if(entries_, is_passed);
  return shown.is_wanted ? std::optional(shown.timestamp) : std::nullopt;
}

void PendingFrames::finish(bool is_progressive) {
  const bool can_tell = is_progressive || added_since_shown_ == added_;
  if (!is_live_ && can_tell && std::ranges::any_of(entries_, &Entry::is_wanted)) fail("it passes over a frame");
  *this = PendingFrames(is_live_);
}

}  // namespace kiln::nvdec
