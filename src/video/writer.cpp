#include "video/writer.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/files.h"
#include "base/log.h"
#include "base/shape.h"
#include "base/thread_pool.h"

namespace kiln::video {

Writer::Writer(const std::filesystem::path& file, const Stream& source, const Image& first)
    : file_(resolved(file)),
      temporary_(temporary_beside(file_)),
      width_(first.frame.width),
      height_(first.frame.height),
      interval_(source.frame_interval()) {
  const Complaints::Scope scope(complaints_);
  try {
    open(source, first.tags);
  } catch (...) {
    std::error_code ignored;
    std::filesystem::remove(temporary_, ignored);
    throw;
  }
}

Writer::~Writer() {
  const Complaints::Scope scope(complaints_);
  sound_.reset();
  video_.reset();
  std::error_code ignored;
  std::filesystem::remove(temporary_, ignored);
}

void Writer::open(const Stream& source, const ColorTags& tags) {
  av::FormatContext* made = nullptr;
  av::check(av::avformat_alloc_output_context2(&made, nullptr, "mp4", nullptr), "write MP4");
  context_.reset(made, [](av::FormatContext* context) {
    av::avio_closep(&context->pb);
    av::avformat_free_context(context);
  });
  open_video(source, tags);
  try {
    if (source.sound) sound_.emplace(source.sound, made, complaints_);
  } catch (const Error& error) {
    log_warning("{} will have no sound: {}", file_.string(), error.what());
  }
  av::check(av::avio_open(&made->pb, ("file:" + temporary_.string()).c_str(), av::write_access), "write");
  av::Options options;
  if (source.is_live) {
    options.set("movflags", "empty_moov+delay_moov+default_base_moof+skip_trailer");
    options.set("frag_duration", "1000000");
    options.set("flush_packets", "1");
  }
  av::check(av::avformat_write_header(made, options.get()), "write");
  if (source.is_live) move_into_place();
}

void Writer::open_video(const Stream& source, const ColorTags& tags) {
  const av::Codec* codec = av::avcodec_find_encoder_by_name("libx264");
  const bool has_x264 = codec != nullptr;
  if (!has_x264) codec = av::avcodec_find_encoder_by_name("mpeg4");
  if (codec == nullptr) throw Error("this build of FFmpeg has no encoder for MP4", "install one with libx264");
  // The usual frame rates divide the first, NTSC's included. MPEG-4 counts in 16 bits.
  ticks_a_second_ = has_x264 ? 120'000 : 60'000;
  video_.emplace(codec, av::Rational{1, ticks_a_second_}, complaints_);

  // Players need 4:2:0, and that needs even sizes.
  const auto even = [](int side) { return static_cast<int>(round_up(side, 2)); };
  canvas_ = Planes::allocate(av::rgb24, even(width_), even(height_), canvas_storage_);
  tags_ = tags;
  const int matrix = tags.matrix_at(width_, height_);
  if (tags.matrix != ColorTags::unspecified || matrix != tags.matrix_at(canvas_.width, canvas_.height))
    tags_.matrix = matrix;
  video_->set("video_size", fmt::format("{}x{}", canvas_.width, canvas_.height));
  video_->set("pixel_format", "yuv420p");
  video_->set("colorspace", std::to_string(tags_.matrix));
  video_->set("color_primaries", std::to_string(tags_.primaries));
  video_->set("color_trc", std::to_string(tags_.transfer));
  video_->set("color_range", tags_.is_full_range ? "pc" : "tv");
  const av::Rational aspect = source.pixel_aspect.is_known() ? source.pixel_aspect : av::Rational();
  video_->set("aspect", fmt::format("{}/{}", aspect.num, aspect.den));
  av::framerate(video_->context()) = source.frame_rate;
  // With frames out of order, a long pause would distort the file's duration.
  video_->set("bf", "0");
  video_->set("threads", std::to_string(std::min(default_thread_count(), 8)));

  av::Options options;
  options.set("preset", "veryfast");
  options.set("crf", "20");
  if (source.is_live) options.set("tune", "zerolatency");
  if (!has_x264) options.set("qmax", "3");
  av::sample_aspect_ratio(video_->open(context_.get(), options)) = aspect;
}

Planes Writer::fitted(const uint8_t* pixels, int width, int height) {
  constexpr size_t pixel = 3;
  const auto copy_rows = [](const uint8_t* from, size_t from_pitch, uint8_t* to, size_t to_pitch, size_t bytes,
                            int rows) {
    for (int y = 0; y < rows; ++y) std::memcpy(to + y * to_pitch, from + y * from_pitch, bytes);
  };
  const size_t pitch = canvas_.pitch[0], row = pixel * width;
  std::memset(canvas_.data[0], 0, pitch * canvas_.height);
  if (width == width_ && height == height_) {
    copy_rows(pixels, row, canvas_.data[0], pitch, row, height);
    return canvas_;
  }
  const double scale = std::min(static_cast<double>(width_) / width, static_cast<double>(height_) / height);
  const auto scaled = [&](int side) { return std::max(1, static_cast<int>(std::lround(side * scale))); };
  std::shared_ptr<const void> given_storage, scaled_storage;
  const Planes given = Planes::allocate(av::rgb24, width, height, given_storage);
  const Planes small = Planes::allocate(av::rgb24, scaled(width), scaled(height), scaled_storage);
  copy_rows(pixels, row, given.data[0], given.pitch[0], row, height);
  fitter_.convert(given, small);
  uint8_t* const corner = canvas_.data[0] + (height_ - small.height) / 2 * pitch + (width_ - small.width) / 2 * pixel;
  copy_rows(small.data[0], small.pitch[0], corner, pitch, pixel * small.width, small.height);
  return canvas_;
}

void Writer::write(const uint8_t* pixels, int width, int height, double time) {
  const Complaints::Scope scope(complaints_);
  const std::shared_ptr<av::Frame> frame = av::make_frame();
  frame->format = av::yuv420p;
  frame->width = canvas_.width;
  frame->height = canvas_.height;
  av::check(av::av_frame_get_buffer(frame.get(), 0), "hold a frame");
  converter_.convert(fitted(pixels, width, height), Planes::of(*frame, tags_));
  // MP4 holds a frame's duration in 31 bits.
  last_tick_ = std::clamp<int64_t>(std::llround(time * ticks_a_second_), last_tick_ + 1, last_tick_ + INT32_MAX / 2);
  av::pts(frame.get()) = last_tick_;
  video_->encode(frame.get(), std::llround(interval_ * ticks_a_second_));
  write_sound(time + interval_);
}

void Writer::add_sound(const std::vector<SoundPacket>& sound) {
  if (sound_) waiting_sound_.insert(waiting_sound_.end(), sound.begin(), sound.end());
}

void Writer::write_sound(double until) {
  // Sound whose clock is far from the video's would pile up.
  constexpr size_t most_waiting = 4096;
  for (; !waiting_sound_.empty(); waiting_sound_.pop_front()) {
    const auto& [packet, shift] = waiting_sound_.front();
    const double time = static_cast<double>(packet.coded->pts) * packet.stream->time_base.value() + shift;
    if (time >= until && waiting_sound_.size() < most_waiting) return;
    sound_->write(waiting_sound_.front());
  }
}

void Writer::finish(bool is_whole) {
  const Complaints::Scope scope(complaints_);
  video_->encode(nullptr, std::llround(interval_ * ticks_a_second_));
  if (is_whole) write_sound(INFINITY);
  if (sound_) sound_->finish();
  av::check(av::av_write_trailer(context_.get()), "write");
  av::check(av::avio_closep(&context_->pb), "write");
  if (file_exists(temporary_)) move_into_place();
}

void Writer::move_into_place() {
  std::error_code error;
  std::filesystem::rename(temporary_, file_, error);
  if (error) fail("cannot write: {}", error.message());
}

}  // namespace kiln::video
