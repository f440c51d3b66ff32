#include "video/sound_track.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "video/software_decoder.h"

namespace kiln::video {
namespace {

constexpr int samples_of_aac_frame = 1024;
/// Silence is made in memory, all at once. After a longer gap the timestamps jump.
constexpr double longest_silence = 60;

/// As the abuffer filter takes it. FFmpeg 4 has a mask, which may be missing, and later ones have names.
std::string channels_of(av::CodecContext* decoder) {
  if (const std::string name = av::text_option(decoder, "ch_layout"); !name.empty()) return "channel_layout=" + name;
  const int64_t mask = av::number_option(decoder, "channel_layout");
  return mask != 0 ? fmt::format("channel_layout={:#x}", mask)
                   : fmt::format("channels={}", av::number_option(decoder, "ac"));
}

struct Layout {
  const char* name;
  int channels, mask;
};

Layout layout_for(av::CodecContext* decoder) {
  const std::string name = av::text_option(decoder, "ch_layout");
  const int64_t count = av::number_option(decoder, "ac");
  if (count == 1 || name == "mono" || name == "1 channels") return {"mono", 1, 0x4};
  if (count >= 6 || name.starts_with("5.1") || name.starts_with("7.1")) return {"5.1", 6, 0x3f};
  return {"stereo", 2, 0x3};
}

}  // namespace

SoundTrack::SoundTrack(const std::shared_ptr<const Stream>& source, av::FormatContext* file, Complaints& complaints)
    : complaints_(complaints) {
  constexpr std::array aac_rates{8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000};
  open_decoder(source);
  const av::Codec* const aac = av::avcodec_find_encoder_by_name("aac");
  if (aac == nullptr || av::avfilter_get_by_name("aresample") == nullptr) fail("this build of FFmpeg cannot write AAC");
  const auto own_rate = static_cast<int>(av::number_option(decoder_.get(), "ar"));
  rate_ = std::ranges::count(aac_rates, own_rate) > 0 ? own_rate : aac_rates.back();
  const Layout layout = layout_for(decoder_.get());
  layout_ = layout.name;

  encoder_.emplace(aac, av::Rational{1, rate_}, complaints);
  av::sample_fmt(encoder_->context()) = av::planar_floats;
  encoder_->set("ar", std::to_string(rate_));
  if (!av::set_option(encoder_->context(), "ch_layout", layout_)) {
    encoder_->set("channel_layout", std::to_string(layout.mask));
    encoder_->set("ac", std::to_string(layout.channels));
  }
  av::Options none;
  encoder_->open(file, none);
}

void SoundTrack::open_decoder(const std::shared_ptr<const Stream>& source) {
  source_ = source;
  filters_.reset();
  decoder_.reset();
  const std::shared_ptr<av::CodecContext> decoder = context_for(*source, complaints_);
  av::check(av::avcodec_open2(decoder.get(), nullptr, nullptr), "start FFmpeg's decoder");
  decoder_ = decoder;
}

void SoundTrack::write(const SoundPacket& sound) {
  if (sound.packet.stream != source_) {
    try {
      open_decoder(sound.packet.stream);
    } catch (const Error&) {  // a camera that comes back with another codec is still worth its frames
      return;
    }
  }
  if (!decoder_ || av::avcodec_send_packet(decoder_.get(), sound.packet.coded.get()) < 0) return;
  const std::shared_ptr<av::Frame> frame = av::make_frame();
  while (av::avcodec_receive_frame(decoder_.get(), frame.get()) >= 0) {
    const int64_t timestamp = av::best_effort_timestamp(frame.get());
    const bool is_timed = timestamp != av::no_timestamp;
    resample(*frame,
             is_timed ? static_cast<double>(timestamp) * source_->time_base.value() + sound.shift : decoded_until_);
  }
}

void SoundTrack::make_filters(av::Frame& first, double time) {
  const int rate = av::sample_rate(&first);
  const bool leaves_gap = time - static_cast<double>(encoded_until_) / rate_ > longest_silence;
  const int64_t start = leaves_gap ? std::llround(time * rate_) : encoded_until_;
  // The resampler counts its start in the samples that it takes.
  const std::pair<const char*, std::string> chain[] = {
      {"abuffer", fmt::format("time_base=1/{0}:sample_rate={0}:sample_fmt={1}:{2}", rate,
                              av::av_get_sample_fmt_name(first.format), channels_of(decoder_.get()))},
      {"aresample", fmt::format("{}:async=1:first_pts={}", rate_, start * rate / rate_)},
      {"aformat", fmt::format("sample_fmts=fltp:channel_layouts={}", layout_)},
      {"asetnsamples", fmt::format("n={}", samples_of_aac_frame)},
      {"abuffersink", ""}};
  filters_ = av::own(av::avfilter_graph_alloc(), av::avfilter_graph_free);
  av::set_option(filters_.get(), "threads", "1");
  first_filter_ = last_filter_ = nullptr;
  for (const auto& [name, settings] : chain) {
    av::FilterContext* filter = nullptr;
    av::check(av::avfilter_graph_create_filter(&filter, av::avfilter_get_by_name(name), name,
                                               settings.empty() ? nullptr : settings.c_str(), nullptr, filters_.get()),
              "convert the sound");
    if (last_filter_ != nullptr) av::check(av::avfilter_link(last_filter_, 0, filter, 0), "convert the sound");
    if (first_filter_ == nullptr) first_filter_ = filter;
    last_filter_ = filter;
  }
  av::check(av::avfilter_graph_config(filters_.get(), nullptr), "convert the sound");
  encoded_until_ = start;
}

void SoundTrack::resample(av::Frame& frame, double time) {
  const int rate = av::sample_rate(&frame);
  if (rate <= 0 || time < decoded_until_ - longest_silence) return;
  if (time > decoded_until_ + longest_silence) filters_.reset();
  decoded_until_ = time + static_cast<double>(frame.nb_samples) / rate;
  av::pts(&frame) = std::llround(time * rate);
  // The filters refuse a frame whose format has changed.
  if (!filters_ || av::av_buffersrc_write_frame(first_filter_, &frame) < 0) {
    make_filters(frame, time);
    av::av_buffersrc_write_frame(first_filter_, &frame);
  }
  encode_resampled();
}

void SoundTrack::encode_resampled() {
  for (auto frame = av::make_frame(); av::av_buffersink_get_frame(last_filter_, frame.get()) >= 0;
       frame = av::make_frame()) {
    av::pts(frame.get()) = encoded_until_;
    encoded_until_ += frame->nb_samples;
    encoder_->encode(frame.get());
  }
}

void SoundTrack::finish() {
  if (filters_ && av::av_buffersrc_write_frame(first_filter_, nullptr) >= 0) encode_resampled();
  encoder_->encode(nullptr);
}

}  // namespace kiln::video
