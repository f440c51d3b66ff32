#include "video/input.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "video/orientation.h"
#include "video/software_decoder.h"

namespace kiln::video {
namespace {

constexpr const char* network_protocols = "http,https,httpproxy,rtsp,rtsps,rtmp,rtmps,rtp,srtp,srt,tcp,tls,udp,crypto";

/// Some releases let DASH and IMF open addresses whatever the protocols allowed. Others take any text for a video of
/// it, or a name with "%d" for a series of files.
std::string formats_for_files() {
  constexpr std::array refused{"dash", "imf", "sdp", "tty", "bin", "adf", "idf", "image2"};
  std::vector<std::string> names;
  void* position = nullptr;
  while (const av::InputFormat* format = av::av_demuxer_iterate(&position)) {
    if (std::ranges::count(refused, std::string_view(format->name)) == 0) names.emplace_back(format->name);
  }
  return joined(names, ",");
}

const av::InputFormat* camera_format() {
  [[maybe_unused]] static const bool is_registered = (av::avdevice_register_all(), true);
  const av::InputFormat* format = av::av_find_input_format("video4linux2");
  if (format == nullptr) fail("this build of FFmpeg cannot read cameras");
  return format;
}

bool starts_as_jpeg(const std::string& file) {
  std::array<char, 3> start{};
  std::ifstream(file, std::ios::binary).read(start.data(), start.size());
  return std::string_view(start.data(), start.size()) == "\xff\xd8\xff";
}

int orientation_of(av::Stream* stream) {
  if (av::release() < av::release_with_coded_side_data) {
    return orientation_of_matrix(av::av_stream_get_side_data(stream, av::packet_display_matrix, nullptr));
  }
  av::CodecParameters* const parameters = av::codecpar(stream);
  const av::PacketSideData* const found = av::av_packet_side_data_get(
      av::coded_side_data(parameters), av::nb_coded_side_data(parameters), av::packet_display_matrix);
  return orientation_of_matrix(found != nullptr ? found->data : nullptr);
}

}  // namespace

Input::Input(const std::string& source, const InputOptions& options, const std::atomic<bool>& stop)
    : kind_(kind_of_source(source)), stop_(stop), timeout_(options.timeout) {
  const Complaints::Scope scope(complaints_);
  open(source, options);
  start_waiting();
  const int status = av::avformat_find_stream_info(context_.get(), nullptr);
  if (Clock::now() > deadline_) throw explain(status);
  // What the probe found wrong with the frames, their decoder will find again.
  const std::string complaint = complaints_.first();
  is_endless_ = kind_ == SourceKind::camera || (kind_ == SourceKind::network && !has_known_length());
  choose_streams(options);
  if (complaint.find("not on whitelist") != std::string::npos) fault_ = explain(status).what();
  if (complaint.find("prematurely") != std::string::npos) fault_ = complaint;
  complaints_.clear();
}

Input::~Input() {
  constexpr auto time_to_take_leave = std::chrono::seconds(1);
  const Complaints::Scope scope(complaints_);
  deadline_ = Clock::now() + time_to_take_leave;
  context_.reset();
}

int Input::is_interrupted(void* input) {
  const auto* self = static_cast<const Input*>(input);
  return self->stop_ || Clock::now() > self->deadline_ ? 1 : 0;
}

void Input::start_waiting() {
  constexpr double longest_segment = 15;
  if (kind_ != SourceKind::network && kind_ != SourceKind::camera) return;
  deadline_ = Clock::now() + as_duration(timeout_ + (context_ && is_segmented() ? longest_segment : 0));
}

void Input::read_through_pipe(const std::string& path, const std::string& start) {
  constexpr int buffer_bytes = 1 << 16;
  const av::ReadCallback read = [](void* pipe, uint8_t* target, int most) {
    const size_t count = static_cast<PipeReader*>(pipe)->read(target, most);
    return count > 0 ? static_cast<int>(count) : av::end_of_file;
  };
  pipe_.emplace(path, stop_, start);
  auto* const buffer = static_cast<uint8_t*>(av::av_malloc(buffer_bytes));
  av::IoContext* const made = av::avio_alloc_context(buffer, buffer_bytes, 0, &*pipe_, read, nullptr, nullptr);
  if (buffer == nullptr || made == nullptr) throw std::bad_alloc();
  pipe_context_.reset(made, [](av::IoContext* context) {
    av::av_free(context->buffer);
    av::avio_context_free(&context);
  });
}

void Input::open(const std::string& source, const InputOptions& options) {
  av::Options settings;
  std::string address = source;
  const av::InputFormat* format = nullptr;
  if (kind_ == SourceKind::network) {
    [[maybe_unused]] static const int network = av::avformat_network_init();
    address = with_escaped_password(source);
    const size_t scheme = address.find(':');
    address.replace(0, scheme, lower_case(address.substr(0, scheme)));
    settings.set("protocol_whitelist", network_protocols);
    // UDP loses packets, and so smears frames.
    settings.set("rtsp_flags", "prefer_tcp");
    settings.set("allowed_media_types", options.with_sound ? "video+audio" : "video");
    settings.set("fpsprobesize", "0");
  } else if (kind_ == SourceKind::camera) {
    format = camera_format();
    // A blocking read of a device cannot be interrupted.
    settings.set("fflags", std::to_string(av::non_blocking));
  } else {
    static const std::string formats = formats_for_files();
    // FFmpeg would take some names for addresses, and would follow a playlist onto the network.
    address = "file:" + source;
    settings.set("protocol_whitelist", "file,crypto");
    settings.set("format_whitelist", formats);
    if (options.is_doubtful) settings.set("formatprobesize", "8192");
    if (kind_ == SourceKind::pipe) read_through_pipe(source, options.start);
    // FFmpeg would go by a picture's name.
    if (kind_ == SourceKind::file && starts_as_jpeg(source)) format = av::av_find_input_format("mjpeg");
  }
  // By default the first frame would wait for five seconds of stream.
  if (kind_ != SourceKind::file) settings.set("analyzeduration", "500000");

  av::FormatContext* context = av::avformat_alloc_context();
  if (context == nullptr) throw std::bad_alloc();
  context->pb = pipe_context_.get();
  av::interrupt_callback(context) = {is_interrupted, this};
  start_waiting();
  const int status = av::avformat_open_input(&context, address.c_str(), format, settings.get());
  if (status < 0) throw explain(status);
  context_ = av::own(context, av::avformat_close_input);
}

bool Input::has_format(std::initializer_list<std::string_view> names) const {
  return std::ranges::count(names, context_->iformat->name) > 0;
}

bool Input::is_segmented() const { return has_format({"hls", "dash"}); }

bool Input::has_known_length() const {
  // Some cameras give their endless answer a huge length.
  if (has_format({"mpjpeg"})) return false;
  const bool has_size = !is_segmented() && context_->pb != nullptr && av::avio_size(context_->pb) > 0;
  return has_size || av::duration(context_.get()) > 0;
}

Stream Input::describe(int index, bool is_live) const {
  av::Stream* const stream = context_->streams[index];
  const auto parameters = av::own(av::avcodec_parameters_alloc(), av::avcodec_parameters_free);
  av::check(av::avcodec_parameters_copy(parameters.get(), av::codecpar(stream)), "describe the stream");
  return {parameters, av::avcodec_get_name(parameters->codec_id), av::time_base(stream), is_live};
}

void Input::choose_streams(const InputOptions& options) {
  av::FormatContext* const context = context_.get();
  const int count = static_cast<int>(context->nb_streams);
  // Of a playlist's variants the best, and else the first that is not a cover.
  if (is_segmented()) video_index_ = av::av_find_best_stream(context, av::video_type, -1, -1, nullptr, 0);
  for (int index = 0; index < count && video_index_ < 0; ++index) {
    av::Stream* const stream = context->streams[index];
    const bool is_cover = (av::disposition(stream) & av::attached_picture) != 0;
    if (av::codecpar(stream)->codec_type == av::video_type && !is_cover) video_index_ = index;
  }
  if (video_index_ < 0) fail("it holds no video");
  if (options.with_sound) sound_index_ = av::av_find_best_stream(context, av::audio_type, -1, video_index_, nullptr, 0);
  for (int index = 0; index < count; ++index) {
    if (index != video_index_ && index != sound_index_) av::discard(context->streams[index]) = av::discard_all;
  }

  Stream video = describe(video_index_, is_endless_ || options.as_live);
  if (av::avcodec_find_decoder(video.parameters->codec_id) == nullptr) {
    const std::string_view tag(reinterpret_cast<const char*>(&video.parameters->codec_tag), 4);
    const std::string_view name = video.codec == "none" ? tag.substr(0, tag.find('\0')) : video.codec;
    throw Error(fmt::format("FFmpeg has no decoder for its codec \"{}\"", name),
                "install a fuller or newer FFmpeg, or have the video sent as H.264");
  }
  av::Stream* const stream = context->streams[video_index_];
  constexpr double highest_rate = 1000;  // beyond it, the guess is only the clock's resolution
  const av::Rational rate = av::av_guess_frame_rate(context, stream, nullptr);
  if (rate.is_known() && rate.value() < highest_rate) video.frame_rate = rate;
  video.orientation = orientation_of(stream);
  video.pixel_aspect = av::av_guess_sample_aspect_ratio(context, stream, nullptr);
  if (swaps_sides(video.orientation)) std::swap(video.pixel_aspect.num, video.pixel_aspect.den);
  video.frame_count = av::nb_frames(stream);
  video.has_timestamps = !has_format({"h264", "hevc", "mjpeg", "mpjpeg", "jpeg_pipe", "png_pipe"});
  if (sound_index_ >= 0) video.sound = std::make_shared<const Stream>(describe(sound_index_, video.is_live));
  video_ = std::make_shared<const Stream>(std::move(video));
}

std::optional<Packet> Input::read() {
  constexpr auto between_polls = std::chrono::milliseconds(2);
  const Complaints::Scope scope(complaints_);
  start_waiting();
  while (is_interrupted(this) == 0) {
    const std::shared_ptr<av::Packet> coded = av::make_packet();
    const int status = av::av_read_frame(context_.get(), coded.get());
    if (status == -EAGAIN) {
      std::this_thread::sleep_for(between_polls);
    } else if (status < 0) {
      // FFmpeg takes the end of multipart JPEG for a damaged part.
      const bool is_end = status == av::end_of_file || (has_format({"mpjpeg"}) && av::avio_feof(context_->pb) != 0);
      const bool is_clean = is_end && Clock::now() <= deadline_;
      if (fault_.empty() && (!is_clean || (!is_endless_ && !complaints_.first().empty())))
        fault_ = explain(status).what();
      return std::nullopt;
    } else if (coded->stream_index == video_index_ && coded->size > 0) {
      if ((coded->flags & av::corrupt_packet) != 0) complaints_.add("a frame is incomplete");
      return Packet{coded, video_, Clock::now()};
    } else if (coded->stream_index == sound_index_ && coded->size > 0) {
      return Packet{coded, video_->sound, Clock::now()};
    }
  }
  fault_ = explain(av::interrupted).what();
  return std::nullopt;
}

Error Input::explain(int status) const {
  const std::string complaint = complaints_.first();
  const auto mentions = [&](std::string_view words) { return complaint.find(words) != std::string::npos; };
  if (Clock::now() > deadline_) {
    return Error(fmt::format("it has not answered for {:g} s", timeout_),
                 "check the address, or give a longer timeout");
  }
  if (kind_ == SourceKind::network) {
    // FFmpeg's own messages may quote the address.
    if (status == av::unauthorized || status == av::forbidden) {
      return Error(
          fmt::format("the server refuses the user name or password ({})", status == av::forbidden ? 403 : 401),
          "give them as in rtsp://USER:PASSWORD@HOST/PATH");
    }
    if (status == av::protocol_not_found || mentions("not on whitelist")) {
      return Error("Kiln or FFmpeg lacks this protocol",
                   "use RTSP, HTTP, HLS, RTMP, SRT, UDP or TCP, or a file's path");
    }
    if (mentions("resolve hostname")) return Error("the host's name is not known", "check the address");
    if (!video_ && (status == av::invalid_data || mentions("prematurely")))
      return Error("its answer is not a video that FFmpeg knows", "check the address");
    return Error(status == av::end_of_file ? "the stream is broken off or damaged" : av::describe(status));
  }
  if (mentions("not on whitelist")) {
    return Error("it is not a video, or is a playlist that leads onto the network", "give a stream's own address");
  }
  if (video_) return Error(complaint.empty() ? av::describe(status) : complaint);
  if (status != av::invalid_data && status != av::end_of_file) return Error("cannot open it: " + av::describe(status));
  return Error("it is not a video that FFmpeg can read" + (complaint.empty() ? "" : ": " + complaint));
}

bool holds_video(const std::string& file) {
  try {
    const std::atomic<bool> never = false;
    Input input(file, {.is_doubtful = true}, never);
    // FFmpeg takes some programs and archives for bare video, and also reads still pictures of many kinds.
    constexpr int most_packets = 600;
    SoftwareDecoder decoder(*input.video());
    std::vector<Decoded> frames;
    std::optional<Packet> packet;
    for (int count = 0; frames.size() < 2 && count < most_packets && (packet = input.read()); ++count)
      decoder.decode(*packet, frames);
    decoder.flush(frames);
    return frames.size() >= 2;
  } catch (const Error& error) {
    return std::string_view(error.what()).starts_with("FFmpeg has no decoder");
  }
}

}  // namespace kiln::video
