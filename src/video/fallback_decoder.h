#pragma once

#include <deque>
#include <functional>

#include "kiln/error.h"
#include "video/decoder.h"

namespace kiln::video {

/// A hardware decoder for as long as that works, and then FFmpeg's. The packets since the last key frame are kept, so
/// that the second can take over in the middle of a stream, and still each frame comes once.
class FallbackDecoder : public Decoder {
 public:
  /// `on_fallback` is told the Error that `make_hardware`, or later its decoder, throws.
  FallbackDecoder(std::shared_ptr<const Stream> stream, const std::function<std::unique_ptr<Decoder>()>& make_hardware,
                  std::function<void(const Error&)> on_fallback);

  void decode(const Packet& packet, std::vector<Decoded>& frames) override;
  void flush(std::vector<Decoded>& frames) override;
  std::string damage() const override;

 private:
  /// Null for the end.
  void send(const Packet* packet, std::vector<Decoded>& frames);
  void remember(const Packet& packet);
  void count_given(const Decoded& frame);
  bool was_given(const Decoded& frame);
  void forget(size_t packets);
  void fall_back(const Error& reason);

  std::shared_ptr<const Stream> stream_;
  std::function<void(const Error&)> on_fallback_;
  std::unique_ptr<Decoder> hardware_, software_;
  std::deque<Packet> history_;
  int64_t history_bytes_ = 0;
  std::deque<int64_t> given_;  ///< the timestamps of the history's frames that are out already
  bool is_timed_ = true;       ///< whether its packets have timestamps, or frames can only be counted
  bool is_history_lost_ = false;
};

}  // namespace kiln::video
