#include "video/encoder.h"

#include <cerrno>

#include "base/error.h"

namespace kiln::video {

Encoder::Encoder(const av::Codec* codec, av::Rational time_base, Complaints& complaints)
    : time_base_(time_base), context_(av::own(av::avcodec_alloc_context3(codec), av::avcodec_free_context)) {
  complaints.follow(context());
  set("time_base", fmt::format("{}/{}", time_base.num, time_base.den));
  set("flags", "+global_header");
}

av::Stream* Encoder::open(av::FormatContext* file, av::Options& options) {
  av::check(av::avcodec_open2(context(), nullptr, options.get()), "start FFmpeg's encoder");
  file_ = file;
  index_ = static_cast<int>(file->nb_streams);
  av::Stream* const stream = av::avformat_new_stream(file, nullptr);
  if (stream == nullptr) throw std::bad_alloc();
  av::check(av::avcodec_parameters_from_context(av::codecpar(stream), context()), "describe the stream");
  av::time_base(stream) = time_base_;
  return stream;
}

void Encoder::encode(const av::Frame* frame, int64_t duration) {
  av::check(av::avcodec_send_frame(context(), frame), "encode");
  const std::shared_ptr<av::Packet> packet = av::make_packet();
  for (;;) {
    const int status = av::avcodec_receive_packet(context(), packet.get());
    if (status == -EAGAIN || status == av::end_of_file) return;
    av::check(status, "encode");
    if (duration > 0) packet->duration = duration;
    packet->stream_index = index_;
    av::av_packet_rescale_ts(packet.get(), time_base_, av::time_base(file_->streams[index_]));
    av::check(av::av_interleaved_write_frame(file_, packet.get()), "write");
  }
}

}  // namespace kiln::video
