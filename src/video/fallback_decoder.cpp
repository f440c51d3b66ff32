#include "video/fallback_decoder.h"

#include <algorithm>
#include <iterator>

#include "video/software_decoder.h"

namespace kiln::video {

FallbackDecoder::FallbackDecoder(std::shared_ptr<const Stream> stream,
                                 const std::function<std::unique_ptr<Decoder>()>& make_hardware,
                                 std::function<void(const Error&)> on_fallback)
    : stream_(std::move(stream)), on_fallback_(std::move(on_fallback)) {
  try {
    hardware_ = make_hardware();
  } catch (const Error& error) {
    fall_back(error);
  }
}

void FallbackDecoder::decode(const Packet& packet, std::vector<Decoded>& frames) { send(&packet, frames); }

void FallbackDecoder::flush(std::vector<Decoded>& frames) {
  send(nullptr, frames);
  forget(history_.size());
  given_.clear();
}

std::string FallbackDecoder::damage() const {
  if (!software_) return {};
  return is_history_lost_ ? "the GPU's decoder failed long after a key frame" : software_->damage();
}

void FallbackDecoder::send(const Packet* packet, std::vector<Decoded>& frames) {
  std::vector<Decoded> made;
  if (hardware_) {
    if (packet != nullptr) remember(*packet);
    try {
      packet != nullptr ? hardware_->decode(*packet, made) : hardware_->flush(made);
      for (const Decoded& frame : made) count_given(frame);
      std::ranges::move(made, std::back_inserter(frames));
      return;
    } catch (const Error& error) {
      made.clear();
      fall_back(error);
    }
  } else if (packet != nullptr) {
    history_.push_back(*packet);
  }
  const auto pass_on = [&] {
    for (Decoded& frame : made) {
      if (!was_given(frame)) frames.push_back(std::move(frame));
    }
    made.clear();
  };
  for (; !history_.empty(); history_.pop_front()) {
    software_->decode(history_.front(), made);
    pass_on();
  }
  if (packet == nullptr) software_->flush(made);
  pass_on();
}

void FallbackDecoder::remember(const Packet& packet) {
  constexpr int64_t most_bytes = int64_t{1} << 26;
  if (history_bytes_ > most_bytes) {
    forget(history_.size());
    given_.clear();
    is_history_lost_ = true;
  }
  history_.push_back(packet);
  history_bytes_ += packet.coded->size;
}

void FallbackDecoder::count_given(const Decoded& frame) {
  // Once a key frame is out, so is everything that is shown before it, and decoding from there would start with it.
  for (size_t index = 0; index < history_.size(); ++index) {
    const int64_t own = history_[index].coded->pts;
    const bool is_this_frame = own != av::no_timestamp ? own == frame.timestamp : index == given_.size();
    if (!history_[index].is_key() || !is_this_frame) continue;
    forget(index);
    given_.clear();
    is_timed_ = own != av::no_timestamp;
    is_history_lost_ = false;
    break;
  }
  given_.push_back(frame.timestamp);
}

bool FallbackDecoder::was_given(const Decoded& frame) {
  // From a key frame in an open group FFmpeg gives earlier frames too.
  while (is_timed_ && !given_.empty() && given_.front() < frame.timestamp) given_.pop_front();
  if (given_.empty()) return false;
  if (!is_timed_ || given_.front() == frame.timestamp) given_.pop_front();
  return true;
}

void FallbackDecoder::forget(size_t packets) {
  for (; packets > 0; --packets, history_.pop_front()) history_bytes_ -= history_.front().coded->size;
}

void FallbackDecoder::fall_back(const Error& reason) {
  hardware_.reset();
  if (is_history_lost_) given_.clear();
  on_fallback_(reason);
  software_ = std::make_unique<SoftwareDecoder>(*stream_, is_timed_ && !given_.empty());
}

}  // namespace kiln::video
