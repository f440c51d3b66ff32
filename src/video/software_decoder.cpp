#include "video/software_decoder.h"

#include <algorithm>
#include <cerrno>
#include <climits>

#include "base/error.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "video/orientation.h"

namespace kiln::video {
namespace {

constexpr int64_t longest_side = 65535, most_pixels = 250'000'000;

std::shared_ptr<av::CodecContext> new_context(const av::Codec* codec, std::string_view name, Complaints& complaints) {
  if (codec == nullptr) fail("FFmpeg has no decoder for the codec \"{}\"", name);
  auto context = av::own(av::avcodec_alloc_context3(codec), av::avcodec_free_context);
  complaints.follow(context.get());
  return context;
}

/// Each further thread holds a frame back, which a live source can afford only where one core would not keep up.
int threads_for(const Stream& stream, av::CodecContext* context) {
  constexpr int most_for_files = 8, most_for_live = 4;
  constexpr int64_t widest_for_one_core = 2048;
  const std::string size = av::text_option(context, "video_size");
  const bool is_large = parse_integer(size.substr(0, size.find('x'))).value_or(0) > widest_for_one_core;
  return std::min(default_thread_count(), !stream.is_live ? most_for_files : is_large ? most_for_live : 1);
}

ColorTags tags_of(av::Frame& frame, const av::PixelFormatDescriptor& format) {
  constexpr int limited = 1, full = 2;
  const int range = av::color_range(&frame);
  if ((format.flags & av::rgb_flag) != 0 || format.name == std::string_view("pal8")) {
    return {ColorTags::identity, av::color_primaries(&frame), av::color_trc(&frame)};
  }
  const bool is_full = range == full || std::string_view(format.name).starts_with("yuvj") ||
                       (format.nb_components < 3 && range != limited);
  return {av::colorspace(&frame), av::color_primaries(&frame), av::color_trc(&frame), is_full};
}

}  // namespace

std::shared_ptr<av::CodecContext> context_for(const Stream& stream, Complaints& complaints) {
  auto context = new_context(av::avcodec_find_decoder(stream.parameters->codec_id), stream.codec, complaints);
  av::check(av::avcodec_parameters_to_context(context.get(), stream.parameters.get()), "describe the stream");
  av::set_option(context.get(), "pkt_timebase", fmt::format("{}/{}", stream.time_base.num, stream.time_base.den));
  return context;
}

SoftwareDecoder::SoftwareDecoder(const Stream& stream, bool shows_all)
    : orientation_(stream.orientation), context_(context_for(stream, complaints_)) {
  if (shows_all) av::set_option(context_.get(), "flags2", "+showall");
  open(threads_for(stream, context_.get()));
}

SoftwareDecoder::SoftwareDecoder(const std::string& codec)
    : context_(new_context(av::avcodec_find_decoder_by_name(codec.c_str()), codec, complaints_)) {
  open(1);
}

void SoftwareDecoder::open(int threads) {
  const Complaints::Scope scope(complaints_);
  av::set_option(context_.get(), "threads", std::to_string(threads));
  av::set_option(context_.get(), "max_pixels", std::to_string(most_pixels));
  // Otherwise a frame keeps the columns that its stream crops at the left.
  av::set_option(context_.get(), "flags", "+unaligned");
  av::check(av::avcodec_open2(context_.get(), nullptr, nullptr), "start FFmpeg's decoder");
}

void SoftwareDecoder::decode(const Packet& packet, std::vector<Decoded>& frames) { send(packet.coded.get(), frames); }

void SoftwareDecoder::flush(std::vector<Decoded>& frames) {
  send(nullptr, frames);
  av::avcodec_flush_buffers(context_.get());
}

void SoftwareDecoder::send(const av::Packet* packet, std::vector<Decoded>& frames) {
  // Frames can wait behind a fault, in each of the decoder's threads.
  constexpr int most_faults = 32;
  const Complaints::Scope scope(complaints_);
  const int sent = av::avcodec_send_packet(context_.get(), packet);
  if (sent < 0) complaints_.add(av::describe(sent));
  const std::shared_ptr<av::Frame> frame = av::make_frame();
  for (int faults = 0; faults < most_faults;) {
    const int status = av::avcodec_receive_frame(context_.get(), frame.get());
    if (status == -EAGAIN || status == av::end_of_file) break;
    if (status < 0) {
      complaints_.add(av::describe(status));
      ++faults;
      continue;
    }
    if (av::decode_error_flags(frame.get()) != 0) complaints_.add("a frame is incomplete");
    frames.push_back({image_of(*frame), av::best_effort_timestamp(frame.get())});
  }
}

Image SoftwareDecoder::image_of(av::Frame& frame) {
  if (std::max(frame.width, frame.height) > longest_side) {
    fail("a frame is {}x{}, and the limit is {} pixels a side", frame.width, frame.height, longest_side);
  }
  const av::PixelFormatDescriptor& format = *av::av_pix_fmt_desc_get(frame.format);
  const av::FrameSideData* const matrix = av::av_frame_get_side_data(&frame, av::frame_display_matrix);
  const int orientation = matrix != nullptr ? orientation_of_matrix(matrix->data) : orientation_;
  const Planes stored = Planes::of(frame, tags_of(frame, format));

  // The Detector converts only the pixels that it samples, so YUV stays YUV where little is lost by that.
  Image image{.frame = {.width = frame.width, .height = frame.height}};
  const bool stays_yuv = image.set_colors(stored.tags) && format.log2_chroma_w > 0 && orientation == 1;
  Planes made = Planes::allocate(stays_yuv ? av::nv12 : av::rgb24, frame.width, frame.height, image.storage);
  if (stays_yuv) made.tags = stored.tags;
  scaler_.convert(stored, made);
  image.frame.format = stays_yuv ? PixelFormat::nv12 : PixelFormat::rgb;
  image.frame.data = made.data[0];
  image.frame.chroma = made.data[1];
  image.frame.pitch = made.pitch[0];
  if (orientation == 1) return image;

  const auto turned = std::make_shared<std::vector<uint8_t>>(size_t{3} * frame.width * frame.height);
  copy_upright(made.data[0], frame.width, frame.height, made.pitch[0], orientation, turned->data());
  if (swaps_sides(orientation)) std::swap(image.frame.width, image.frame.height);
  if (image.tags.matrix == ColorTags::unspecified) image.tags.matrix = stored.tags.matrix_at(frame.width, frame.height);
  image.frame.data = turned->data();
  image.frame.pitch = size_t{3} * image.frame.width;
  image.storage = turned;
  return image;
}

Image decode_still(std::string_view bytes, const std::string& codec) {
  SoftwareDecoder decoder(codec);
  const std::shared_ptr<av::Packet> coded = av::make_packet();
  av::check(av::av_new_packet(coded.get(), static_cast<int>(std::min<size_t>(bytes.size(), INT_MAX))), "hold the file");
  bytes.copy(reinterpret_cast<char*>(coded->data), coded->size);
  std::vector<Decoded> frames;
  decoder.decode({coded}, frames);
  decoder.flush(frames);
  if (frames.empty() || !decoder.damage().empty()) fail("the file is cut short or damaged: {}", decoder.damage());
  return frames.front().image;
}

}  // namespace kiln::video
