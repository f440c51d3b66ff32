#include "pipeline/receiver.h"

#include <algorithm>

#include "base/log.h"
#include "video/timeline.h"

namespace kiln::pipeline {
namespace {

using std::chrono::milliseconds;

constexpr Clock::duration first_pause = milliseconds(200), longest_pause = milliseconds(2000);
constexpr int64_t most_bytes_waiting = int64_t{1} << 25;

int64_t bytes_of(const Receiver::Entry& entry) {
  constexpr int64_t bookkeeping = 512;
  const auto* packet = std::get_if<video::Packet>(&entry);
  return bookkeeping + (packet != nullptr ? packet->coded->size : 0);
}

}  // namespace

Receiver::Receiver(Source& source, std::unique_ptr<video::Input> input, const video::InputOptions& options,
                   double patience)
    : source_(source),
      options_(options),
      patience_(video::as_duration(patience)),
      thread_(&Receiver::run, this, std::move(input)) {}

Receiver::~Receiver() {
  {
    const std::lock_guard lock(mutex_);
    is_abandoned_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Receiver::run(std::unique_ptr<video::Input> input) {
  std::optional<Error> failure;
  try {
    if (!input->is_endless()) {
      replay(*input);
      if (!input->fault().empty()) failure = damaged_video(input->fault());
    }
    Clock::duration pause = first_pause;
    // A stream that comes back with a length has ended, and would play from its start.
    for (bool is_first = true; input && input->is_endless(); is_first = false) {
      const Clock::time_point start = Clock::now();
      const bool gave_frames = receive(*input);
      const Error cause(input->fault().empty() ? "the stream has broken off" : input->fault());
      input.reset();
      if (is_first && !gave_frames) throw Error(fmt::format("it sends no frames: {}", cause.what()));
      if (gave_frames) put(Break{cause});
      if (gave_frames && Clock::now() - start > 5 * first_pause) pause = first_pause;
      input = connect_again(pause);
    }
  } catch (const Error& error) {
    failure = error;
  } catch (const std::exception& error) {
    failure = Error(error.what());
  }
  put(Break{failure, true});
}

bool Receiver::receive(video::Input& input) {
  // Frames ahead of the first key frame would be grey. Some cameras mark none as one.
  const Clock::time_point start_anyway = Clock::now() + video::as_duration(options_.timeout);
  bool has_started = false;
  while (const std::optional<video::Packet> packet = input.read()) {
    if (input.is_segmented() && !packet->is_sound() && is_repeated(*packet)) continue;
    has_started = has_started || packet->is_key() || (!packet->is_sound() && packet->arrival > start_anyway);
    if (has_started) put(*packet);
  }
  return has_started;
}

void Receiver::replay(video::Input& input) {
  video::Timeline timeline;
  video::Stream stored = *input.video();
  stored.is_live = false;
  const Clock::time_point start = Clock::now();
  while (std::optional<video::Packet> packet = input.read()) {
    if (!packet->is_sound()) {
      packet->arrival = start + video::as_duration(timeline.place(stored, packet->coded->dts, start));
      source_.sleep_until(packet->arrival);
    }
    put(*packet);
  }
}

std::unique_ptr<video::Input> Receiver::connect_again(Clock::duration& pause) {
  for (;;) {
    source_.sleep_until(Clock::now() + pause);
    if (source_.is_stopped) return nullptr;
    pause = std::min(pause * 7 / 5, longest_pause);
    try {
      return std::make_unique<video::Input>(source_.address, options_, source_.is_stopped);
    } catch (const Error& error) {
      if (!source_.is_stopped) log_debug("{}: {}", source_.status.name, error.what());
    }
  }
}

bool Receiver::is_repeated(const video::Packet& packet) {
  constexpr size_t most_remembered = 2048;
  const std::pair mark(packet.coded->pts, packet.coded->size);
  if (std::ranges::count(recent_, mark) > 0) return true;
  recent_.push_back(mark);
  if (recent_.size() > most_remembered) recent_.pop_front();
  return false;
}

void Receiver::put(Entry entry) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return is_abandoned_ || bytes_ < most_bytes_waiting; });
  if (is_abandoned_) return;
  bytes_ += bytes_of(entry);
  entries_.push_back(std::move(entry));
  changed_.notify_all();
}

Receiver::Entry Receiver::next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !entries_.empty(); });
  changed_.notify_all();
  if (std::optional<Gap> gap = skip_late()) return std::move(*gap);
  Entry entry = std::move(entries_.front());
  entries_.pop_front();
  bytes_ -= bytes_of(entry);
  return entry;
}

std::optional<Receiver::Gap> Receiver::skip_late() {
  // While the decoder keeps up, late frames are dropped behind it, one by one. This is for when it does not.
  constexpr auto margin = milliseconds(500);
  const Clock::time_point limit = Clock::now() - patience_ - margin;
  const auto* first = std::get_if<video::Packet>(&entries_.front());
  if (first == nullptr || (first->arrival > limit && bytes_ < most_bytes_waiting)) return std::nullopt;
  size_t count = 0;
  for (size_t index = 1; index < entries_.size(); ++index) {
    const auto* packet = std::get_if<video::Packet>(&entries_[index]);
    if (packet == nullptr) break;
    if (!packet->is_key()) continue;
    count = index;
    if (packet->arrival > limit + margin) break;
  }
  if (count == 0) return std::nullopt;
  Gap gap;
  for (; count > 0; --count, entries_.pop_front()) {
    const auto& packet = std::get<video::Packet>(entries_.front());
    bytes_ -= bytes_of(entries_.front());
    if (packet.is_sound()) gap.sound.push_back(packet);
    if (!packet.is_sound()) ++gap.frames;
  }
  return gap;
}

}  // namespace kiln::pipeline
