#include "nvdec/decoder.h"

#include <exception>
#include <map>
#include <mutex>
#include <set>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "nvdec/cuvid.h"
#include "nvdec/frame_pool.h"
#include "nvdec/pending_frames.h"
#include "video/software_decoder.h"

namespace kiln::nvdec {
namespace {

namespace av = video::av;
using video::ColorTags;

void require(int status, const char* call) {
  if (status != 0) cuda::throw_driver_error(call, status);
}

cuda::Owned own_handle(const cuda::Device& device, Handle handle, int (*destroy)(Handle)) {
  return {handle, [&device, destroy](Handle given) {
            if (cuda::driver().push_context.attempt(device.context) != 0) return;
            destroy(given);
            cuda::driver().pop_context.attempt(&given);
          }};
}

struct Coding {
  Codec codec;
  /// FFmpeg's filter to the form that NVDEC reads: start codes, and the Huffman tables that many cameras leave out.
  const char* filter;
};

Coding coding_of(const video::Stream& stream) {
  if (stream.codec == "h264") return {Codec::h264, "h264_mp4toannexb"};
  if (stream.codec == "hevc") return {Codec::hevc, "hevc_mp4toannexb"};
  if (stream.codec == "mjpeg") return {Codec::jpeg, "mjpeg2jpeg"};
  fail("Kiln gives it only H.264, HEVC and MJPEG, and this is {}", stream.codec);
}

/// Setting a decoder up holds the driver's locks for long. The running sources wait for one at most, if they take
/// turns.
std::mutex setting_up;

/// Needs `setting_up`.
const Abilities& abilities_for(const Sequence& sequence, int gpu) {
  static auto& known = *new std::map<std::tuple<int, Codec, Chroma, int>, Abilities>;  // outlives static pipelines
  const std::tuple<int, Codec, Chroma, int> key(gpu, sequence.codec, sequence.chroma, sequence.extra_luma_bits);
  if (const auto found = known.find(key); found != known.end()) return found->second;
  Abilities can{sequence.codec, sequence.chroma, sequence.extra_luma_bits};
  require(cuvid().abilities(&can), "cuvidGetDecoderCaps");
  return known[key] = can;
}

void require_support(const Sequence& sequence, int gpu) {
  constexpr const char* chroma_names[] = {"grey", "4:2:0", "4:2:2", "4:4:4"};
  const unsigned width = sequence.coded_width, height = sequence.coded_height;
  const Abilities& can = abilities_for(sequence, gpu);
  // It claims JPEG in 4:2:2 too, but some of the colours come out wrong.
  if (can.is_supported == 0 || (can.output_formats & 1) == 0 || sequence.chroma != Chroma::yuv420) {
    fail("it does not take this codec in {} with {} bits", chroma_names[static_cast<int>(sequence.chroma) & 3],
         8 + sequence.extra_luma_bits);
  }
  if (width < can.least_width || height < can.least_height || width > can.most_width || height > can.most_height ||
      width / 16 * (height / 16) > can.most_blocks || width % 2 != 0 || height % 2 != 0) {
    fail("it does not take frames of {}x{}", width, height);
  }
}

class HardwareDecoder : public video::Decoder {
 public:
  HardwareDecoder(const video::Stream& stream, const cuda::Device& device)
      : device_(device),
        coding_(coding_of(stream)),
        is_live_(stream.is_live),
        pool_(FramePool::of(device)),
        copies_(device),
        pending_(stream.is_live) {
    const video::Complaints::Scope scope(complaints_);
    if (stream.orientation != 1) fail("the video is stored turned");
    learn_from_probe(stream);
    open_filter(stream);
    // A thread that waits for it sleeps. There can be more sources than cores.
    constexpr unsigned blocking_and_untimed = 3;
    Handle event = nullptr, lock = nullptr;
    cuda::driver().create_event(&event, blocking_and_untimed);
    copied_ = cuda::own(device, event, cuda::driver().destroy_event);
    require(cuvid().create_lock(&lock, device.context), "cuvidCtxLockCreate");
    lock_ = own_handle(device, lock, cuvid().destroy_lock);
  }

  void decode(const video::Packet& packet, std::vector<video::Decoded>& frames) override {
    const cuda::DeviceScope scope(device_);
    std::string bytes;
    if (!parser_) {
      if (!packet.is_key()) fail("it does not start with a key frame");
      // EXIF may turn a picture.
      if (coding_.codec == Codec::jpeg && bytes_of(*packet.coded).substr(0, 32).find("Exif") != std::string::npos) {
        fail("its frames have EXIF data");
      }
      open_parser();
      bytes = parameter_sets_;
    }
    append_filtered(*packet.coded, bytes);
    // Otherwise the parser sees that a picture is whole only when the next one starts.
    parse({Chunk::has_timestamp | (is_live_ ? Chunk::ends_picture : 0), bytes.size(),
           reinterpret_cast<const uint8_t*>(bytes.data()), pending_.add(*packet.coded)},
          frames);
  }

  void flush(std::vector<video::Decoded>& frames) override {
    if (!parser_) return;
    const cuda::DeviceScope scope(device_);
    parse({Chunk::ends_stream}, frames);
    pending_.finish(sequence_.is_progressive != 0);
    parser_.reset();
    unshown_.clear();
  }

  std::string damage() const override { return {}; }

 private:
  static std::string_view bytes_of(const av::Packet& packet) {
    return {reinterpret_cast<const char*>(packet.data), static_cast<size_t>(packet.size)};
  }

  /// Frames that wait to be shown keep the engine busy while one is copied out.
  unsigned display_delay() const { return is_live_ ? 0 : 2; }

  void learn_from_probe(const video::Stream& stream) {
    constexpr int baseline_jpeg = 0xc0, full_range = 2;
    const std::shared_ptr<av::CodecContext> probed = video::context_for(stream, complaints_);
    const auto number = [&](const char* name) { return static_cast<int>(av::number_option(probed.get(), name)); };
    if (coding_.codec == Codec::jpeg && number("profile") > baseline_jpeg) fail("its frames are not baseline JPEG");
    container_tags_ = {number("colorspace"), number("color_primaries"), number("color_trc"),
                       number("color_range") == full_range};
    if (coding_.codec == Codec::jpeg) {
      container_tags_.matrix =
          container_tags_.matrix == ColorTags::unspecified ? ColorTags::bt470 : container_tags_.matrix;
      container_tags_.is_full_range |= number("color_range") == 0;
    }
    probed_size_ = av::text_option(probed.get(), "video_size");
  }

  void open_filter(const video::Stream& stream) {
    const av::BitstreamFilter* const kind = av::av_bsf_get_by_name(coding_.filter);
    if (kind == nullptr) fail("this build of FFmpeg lacks {}", coding_.filter);
    av::BitstreamFilterContext* made = nullptr;
    av::av_bsf_alloc(kind, &made);
    filter_ = av::own(made, av::av_bsf_free);
    av::check(av::avcodec_parameters_copy(av::par_in(made), stream.parameters.get()), "describe the stream");
    av::check(av::av_bsf_init(made), "read the stream's header");
    const av::CodecParameters& filtered = *av::par_out(made);
    if (coding_.codec != Codec::jpeg)
      parameter_sets_.assign(filtered.extradata, filtered.extradata + filtered.extradata_size);
  }

  void append_filtered(const av::Packet& coded, std::string& bytes) {
    const video::Complaints::Scope scope(complaints_);
    const std::shared_ptr<av::Packet> packet = av::make_packet();
    av::check(av::av_packet_ref(packet.get(), &coded), "hold a frame");
    av::check(av::av_bsf_send_packet(filter_.get(), packet.get()), "read a frame");
    const int status = av::av_bsf_receive_packet(filter_.get(), packet.get());
    if (!is_live_) av::check(status, "read a frame");
    bytes += bytes_of(status >= 0 ? *packet : coded);
  }

  /// An exception must not pass through the parser.
  template <class Argument, int (HardwareDecoder::*Handler)(Argument&)>
  static int call(void* user, Argument* argument) {
    auto& self = *static_cast<HardwareDecoder*>(user);
    try {
      return self.failure_ || argument == nullptr ? 0 : (self.*Handler)(*argument);
    } catch (...) {
      self.failure_ = std::current_exception();
      return 0;
    }
  }

  void open_parser() {
    ParserSettings settings{.codec = coding_.codec,
                            .error_threshold = 100,
                            .display_delay = display_delay(),
                            .user = this,
                            .on_sequence = call<Sequence, &HardwareDecoder::start_sequence>,
                            .on_picture = call<Picture, &HardwareDecoder::decode_picture>,
                            .on_display = call<Display, &HardwareDecoder::show_picture>};
    Handle parser = nullptr;
    require(cuvid().create_parser(&parser, &settings), "cuvidCreateVideoParser");
    parser_ = own_handle(device_, parser, cuvid().destroy_parser);
  }

  void parse(Chunk chunk, std::vector<video::Decoded>& frames) {
    frames_ = &frames;
    const int status = cuvid().parse(parser_.get(), &chunk);
    if (failure_) std::rethrow_exception(failure_);
    require(status, "cuvidParseVideoData");
  }

  int start_sequence(Sequence& sequence) {
    const Rectangle<int>& shown = sequence.shown;
    const std::string size = fmt::format("{}x{}", shown.right - shown.left, shown.bottom - shown.top);
    // Interlaced MJPEG has a JPEG for each field, and NVDEC would take each for a frame.
    if (coding_.codec == Codec::jpeg && !decoder_ && probed_size_ != size) {
      fail("it finds frames of {}, and FFmpeg of {}", size, probed_size_);
    }
    const auto layout = [](const Sequence& one) {
      return std::tuple(one.coded_width, one.coded_height, one.chroma, one.extra_luma_bits);
    };
    const int surfaces = sequence.least_surfaces + static_cast<int>(display_delay()) + 2;
    if (!decoder_ || layout(sequence) != layout(sequence_) || surfaces > surfaces_) {
      if (!unshown_.empty()) fail("the format changes while frames wait to be shown");
      const std::lock_guard turn(setting_up);
      require_support(sequence, device_.ordinal);
      create_decoder(sequence, surfaces);
    }
    sequence_ = sequence;
    return surfaces_;
  }

  /// The output has the coded size, so that nothing is scaled.
  void create_decoder(const Sequence& sequence, int surfaces) {
    decoder_.reset();
    surfaces_ = surfaces;
    DecoderSettings settings{.surfaces = static_cast<uint64_t>(surfaces),
                             .codec = sequence.codec,
                             .chroma = sequence.chroma,
                             .extra_bits = sequence.extra_luma_bits,
                             .output_surfaces = 2,
                             .lock = lock_.get()};
    settings.width = settings.most_width = settings.target_width = sequence.coded_width;
    settings.height = settings.most_height = settings.target_height = sequence.coded_height;
    Handle decoder = nullptr;
    require(cuvid().create_decoder(&decoder, &settings), "cuvidCreateDecoder");
    decoder_ = own_handle(device_, decoder, cuvid().destroy_decoder);
  }

  int decode_picture(Picture& picture) {
    if (!decoder_) fail("a frame comes ahead of its header");
    require(cuvid().decode(decoder_.get(), &picture), "cuvidDecodePicture");
    unshown_.insert(picture.index);
    return 1;
  }

  int show_picture(Display& display) {
    unshown_.erase(display.index);
    const std::optional<int64_t> timestamp = pending_.take(display.timestamp, sequence_.is_progressive != 0);
    if (timestamp) frames_->push_back({copy_out(display), *timestamp});
    return 1;
  }

  ColorTags tags() const {
    const bool is_tagged = coding_.codec != Codec::jpeg && sequence_.matrix != ColorTags::identity &&
                           sequence_.matrix != ColorTags::unspecified;
    if (is_tagged) return {sequence_.matrix, sequence_.primaries, sequence_.transfer, sequence_.is_full_range()};
    ColorTags tags = container_tags_;
    tags.is_full_range |= coding_.codec != Codec::jpeg && sequence_.is_full_range();
    return tags;
  }

  /// The decoder has few surfaces, and needs them back long before a batch is done.
  video::Image copy_out(const Display& display) {
    // JPEG is decoded by kernels, which a stream of our own would not wait for.
    const Handle stream = coding_.codec == Codec::jpeg ? nullptr : copies_.handle();
    MapSettings settings{.is_progressive = display.is_progressive,
                         .top_field_first = display.top_field_first,
                         .unpaired_field = display.further_fields < 0 ? 1 : 0,
                         .stream = stream};
    cuda::DevicePointer surface = 0;
    unsigned pitch = 0;
    require(cuvid().map(decoder_.get(), display.index, &surface, &pitch, &settings), "cuvidMapVideoFrame");
    const std::shared_ptr<void> mapping(nullptr, [&](void*) { cuvid().unmap(decoder_.get(), surface); });
    Outcome outcome;
    const bool knows_outcome = !is_live_ && cuvid().outcome(decoder_.get(), display.index, &outcome) == 0;
    if (knows_outcome && (outcome.status == Outcome::failed || outcome.status == Outcome::concealed))
      fail("a frame is damaged");

    const int64_t luma_bytes = int64_t{pitch} * sequence_.coded_height, bytes = luma_bytes + luma_bytes / 2;
    const std::shared_ptr<const cuda::DeviceMemory> memory = pool_->take(bytes);
    cuda::driver().copy_on_device(memory->address(), surface, bytes, stream);
    cuda::driver().record_event(copied_.get(), stream);
    cuda::driver().synchronize_event(copied_.get());

    const Rectangle<int>& shown = sequence_.shown;
    const auto* const first = reinterpret_cast<const uint8_t*>(memory->address()) + shown.left;
    video::Image image{.frame = {.data = first + int64_t{shown.top} * pitch,
                                 .width = shown.right - shown.left,
                                 .height = shown.bottom - shown.top,
                                 .pitch = pitch,
                                 .format = PixelFormat::nv12,
                                 .chroma = first + luma_bytes + int64_t{shown.top / 2} * pitch,
                                 .on_gpu = true},
                       .storage = memory,
                       .download = std::bind_front(&FramePool::download, pool_)};
    if (!image.set_colors(tags())) fail("its colour matrix is an unusual one");
    return image;
  }

  const cuda::Device& device_;
  Coding coding_;
  bool is_live_;
  video::Complaints complaints_;
  ColorTags container_tags_;
  std::string probed_size_, parameter_sets_;
  std::shared_ptr<av::BitstreamFilterContext> filter_;
  std::shared_ptr<FramePool> pool_;
  cuda::Stream copies_;
  cuda::Owned copied_, lock_, decoder_, parser_;
  Sequence sequence_;
  int surfaces_ = 0;
  std::set<int> unshown_;  ///< surfaces
  PendingFrames pending_;
  std::vector<video::Decoded>* frames_ = nullptr;
  std::exception_ptr failure_;
};

}  // namespace

std::unique_ptr<video::Decoder> make_decoder(const video::Stream& stream, int gpu) {
  const cuda::Device& device = cuda::Device::open(gpu);
  const cuda::DeviceScope scope(device);
  return std::make_unique<HardwareDecoder>(stream, device);
}

}  // namespace kiln::nvdec
