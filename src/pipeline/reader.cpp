#include "pipeline/reader.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "nvdec/decoder.h"
#include "pipeline/receiver.h"
#include "video/fallback_decoder.h"
#include "video/software_decoder.h"
#include "video/timeline.h"

namespace kiln::pipeline {
namespace {

class Reader {
 public:
  Reader(Source& source, const PipelineOptions& options, std::optional<int> gpu)
      : source_(source), options_(options), gpu_(gpu) {}

  /// Returns what has made the source fail.
  std::optional<Error> run() noexcept {
    try {
      const video::InputOptions options{options_.keep_frames, options_.realtime, options_.timeout,
                                        std::move(source_.start)};
      auto input = std::make_unique<video::Input>(source_.address, options, source_.is_stopped);
      // A segment's frames arrive all at once, and a new connection starts with several segments.
      constexpr double span_of_segments = 15;
      patience_ = options_.max_delay + (input->is_segmented() ? span_of_segments : 0);
      if (input->video()->is_live) {
        receiver_.emplace(source_, std::move(input), options, patience_);
        read_live();
      } else {
        read_stored(*input);
      }
      return std::nullopt;
    } catch (const Error& error) {
      return error;
    } catch (const std::bad_alloc&) {
      return Error("out of memory");
    } catch (const std::exception& error) {
      return Error(error.what());
    }
  }

 private:
  void read_stored(video::Input& input) {
    while (const std::optional<video::Packet> packet = input.read()) {
      take(*packet);
      if (has_enough()) return release_held(false);
    }
    flush();
    release_held(true);
    if (has_enough()) return;
    const std::string fault = !input.fault().empty() || !decoder_ ? input.fault() : decoder_->damage();
    if (count_ == 0) fail("it has no frames that FFmpeg can decode{}{}", fault.empty() ? "" : ": ", fault);
    if (!fault.empty()) throw damaged_video(fault);
  }

  bool has_enough() const {
    return options_.max_frames > 0 && count_ > 0 && (count_ - 1) / options_.stride + 1 >= options_.max_frames;
  }

  void read_live() {
    const Clock::time_point first_frame_due = Clock::now() + video::as_duration(2 * options_.timeout);
    while (!source_.is_stopped) {
      const Receiver::Entry entry = receiver_->next();
      if (const auto* packet = std::get_if<video::Packet>(&entry)) {
        take(*packet);
        if (count_ == 0 && packet->arrival > first_frame_due) {
          fail("it sends no frames that FFmpeg can decode: {}", decoder_ ? decoder_->damage() : "there is only sound");
        }
        continue;
      }
      flush();
      if (const auto* gap = std::get_if<Receiver::Gap>(&entry)) {
        const auto wanted_below = [&](int64_t end) { return (end + options_.stride - 1) / options_.stride; };
        source_.count_dropped(wanted_below(count_ + gap->frames) - wanted_below(count_));
        count_ += gap->frames;
        for (const video::Packet& sound : gap->sound) take(sound);
        continue;
      }
      const auto& [cause, is_final] = std::get<Receiver::Break>(entry);
      if (is_final && cause) throw Error(*cause);
      if (is_final) return;
      source_.report_outage(*cause);
      timeline_.interrupt();
      is_after_outage_ = true;
      sound_.clear();
    }
  }

  void take(const video::Packet& packet) {
    constexpr size_t most_sound = 1 << 16, most_arrivals = 64;
    if (packet.is_sound()) {
      if (sound_.size() < most_sound) sound_.push_back(packet);
      return;
    }
    if (packet.stream != stream_) start_decoding(packet.stream);
    arrivals_.emplace_front(packet.coded->pts, packet.arrival);
    if (arrivals_.size() > most_arrivals) arrivals_.pop_back();
    decoder_->decode(packet, frames_);
    pass_on_frames();
  }

  void flush() {
    if (decoder_) decoder_->flush(frames_);
    pass_on_frames();
  }

  void start_decoding(const std::shared_ptr<const video::Stream>& stream) {
    stream_ = stream;
    source_.set_connected(*stream, patience_);
    decoder_.reset();
    if (!gpu_) {
      decoder_ = std::make_unique<video::SoftwareDecoder>(*stream);
      return;
    }
    decoder_ = std::make_unique<video::FallbackDecoder>(
        stream, [&] { return nvdec::make_decoder(*stream, *gpu_); },
        [this](const Error& reason) {
          log_note("{}: decoding on the CPU, not by NVDEC: {}", source_.status.name, reason.what());
        });
  }

  /// Of the frame's own packet, where that can be told, and else of the last.
  Clock::time_point arrival_of(const video::Decoded& frame) const {
    const auto own = std::ranges::find(arrivals_, frame.timestamp, &Arrival::first);
    return (own != arrivals_.end() ? *own : arrivals_.front()).second;
  }

  void pass_on_frames() {
    for (video::Decoded& decoded : frames_) {
      const Clock::time_point arrival = arrival_of(decoded);
      const double before = std::exchange(time_, timeline_.place(*stream_, decoded.timestamp, arrival));
      if (std::exchange(is_after_outage_, false) && before > 0) {
        const double rate = static_cast<double>(count_ + frames_missed_ - 1) / before;
        frames_missed_ += std::max<int64_t>(std::llround((time_ - before) * rate) - 1, 0);
      }
      if (count_++ % options_.stride != 0) continue;

      release_held(false);
      const Frame& frame = decoded.image.frame;
      held_ = Item{.result = {.frame = count_ - 1, .time = time_, .width = frame.width, .height = frame.height},
                   .frame = std::make_shared<KeptFrame>(),
                   .arrival = arrival,
                   .frames_missed = frames_missed_};
      held_->frame->image = std::move(decoded.image);
      held_->frame->stream = stream_;
      // The sound that follows a stored video's last frame goes with that frame, so each waits for the next.
      if (stream_->is_live || !stream_->sound) release_held(false);
    }
    frames_.clear();
  }

  void release_held(bool is_last) {
    if (!held_) return;
    for (video::Packet& packet : sound_) held_->frame->sound.push_back({std::move(packet), timeline_.shift()});
    sound_.clear();
    held_->frame->has_last_sound = is_last;
    source_.push(*std::exchange(held_, std::nullopt));
  }

  using Arrival = std::pair<int64_t, Clock::time_point>;

  Source& source_;
  const PipelineOptions& options_;
  std::optional<int> gpu_;
  double patience_ = 0;
  std::optional<Receiver> receiver_;
  std::shared_ptr<const video::Stream> stream_;
  std::unique_ptr<video::Decoder> decoder_;
  std::vector<video::Decoded> frames_;
  std::deque<Arrival> arrivals_;  ///< by timestamp, the newest first
  std::vector<video::Packet> sound_;
  std::optional<Item> held_;
  video::Timeline timeline_;
  double time_ = 0;
  int64_t count_ = 0, frames_missed_ = 0;
  bool is_after_outage_ = false;
};

}  // namespace

void read_source(Source& source, const PipelineOptions& options, std::optional<int> gpu) noexcept {
  Reader reader(source, options, gpu);
  source.report_end(reader.run());
}

}  // namespace kiln::pipeline
