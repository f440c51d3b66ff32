// Stands in for the driver's libnvcuvid, with FFmpeg's decoders behind it. Like NVDEC it gets no header but those in
// the stream, pads its surfaces, and holds frames back for the display delay. It copies them through the CUDA driver.
//
//   STAND_IN_NVDEC_FAILS      the picture, counted from 1, that cannot be decoded
//   STAND_IN_NVDEC_SKIPS      the one that is never shown
//   STAND_IN_NVDEC_CONCEALS   the one that is reported as damaged

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "nvdec/cuvid.h"
#include "video/libav.h"

namespace kiln::nvdec::stand_in {

namespace av = video::av;
using cuda::DevicePointer;

constexpr int invalid_value = 1, unknown_fault = 999;

bool is_set_to(const char* name, int number) {
  const char* text = std::getenv(name);
  return text != nullptr && std::strtol(text, nullptr, 10) == number;
}

template <class... Arguments>
int call_driver(const char* name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name))(arguments...);
}

struct WholePicture : Picture {
  std::shared_ptr<av::Frame> frame;
  int number = 0;
};

struct Decoder {
  DecoderSettings settings;
  std::map<int, WholePicture> surfaces;
  int mapped = 0;
};

struct Parser {
  ParserSettings settings;
  std::shared_ptr<av::CodecContext> context;
  std::string format;
  int surfaces = 0, pictures = 0;
  std::deque<Display> waiting;

  bool show_all_but(size_t kept) {
    for (; waiting.size() > kept; waiting.pop_front()) {
      if (settings.on_display(settings.user, &waiting.front()) == 0) return false;
    }
    return true;
  }

  bool announce(av::Frame& frame) {
    const av::PixelFormatDescriptor& pixels = *av::av_pix_fmt_desc_get(frame.format);
    const std::string now = pixels.name + std::to_string(frame.width) + "x" + std::to_string(frame.height);
    if (std::exchange(format, now) == now) return true;
    Sequence sequence{.codec = settings.codec,
                      .is_progressive = 1,
                      .extra_luma_bits = static_cast<uint8_t>(now.find("p10") != std::string::npos ? 2 : 0),
                      .least_surfaces = 3,
                      .coded_width = (frame.width + 15U) & ~15U,
                      .coded_height = (frame.height + 15U) & ~15U,
                      .shown = {0, 0, frame.width, frame.height},
                      .chroma = static_cast<Chroma>(3 - pixels.log2_chroma_w - pixels.log2_chroma_h),
                      .signal = static_cast<uint8_t>(av::color_range(&frame) == 2 ? 8 : 0),
                      .primaries = static_cast<uint8_t>(av::color_primaries(&frame)),
                      .transfer = static_cast<uint8_t>(av::color_trc(&frame)),
                      .matrix = static_cast<uint8_t>(av::colorspace(&frame))};
    return show_all_but(0) && (surfaces = settings.on_sequence(settings.user, &sequence)) > 0;
  }

  bool take(const std::shared_ptr<av::Frame>& frame) {
    if (!announce(*frame)) return false;
    ++pictures;
    WholePicture picture{{.index = pictures % surfaces}, frame, pictures};
    if (settings.on_picture(settings.user, &picture) == 0) return false;
    if (!is_set_to("STAND_IN_NVDEC_SKIPS", pictures)) waiting.push_back({picture.index, 1, 0, 0, av::pts(frame.get())});
    return show_all_but(settings.display_delay);
  }
};

#pragma GCC visibility push(default)
extern "C" {

int cuvidCtxLockCreate(Handle* lock, Handle context) { return (*lock = context) != nullptr ? 0 : invalid_value; }
int cuvidCtxLockDestroy(Handle /*lock*/) { return 0; }

int cuvidGetDecoderCaps(Abilities* can) {
  if (can->extra_bits > 0) return 0;
  *can = {can->codec, can->chroma, 0, {}, 1, 1, 1, 4096, 4096, 65536, 48, 16};
  return 0;
}

int cuvidCreateVideoParser(Parser** made, ParserSettings* settings) {
  const char* name = settings->codec == Codec::h264 ? "h264" : settings->codec == Codec::hevc ? "hevc" : "mjpeg";
  *made = new Parser{
      *settings, av::own(av::avcodec_alloc_context3(av::avcodec_find_decoder_by_name(name)), av::avcodec_free_context)};
  av::set_option((*made)->context.get(), "log_level_offset", "64");
  return av::avcodec_open2((*made)->context.get(), nullptr, nullptr);
}

int cuvidParseVideoData(Parser* parser, Chunk* chunk) {
  const bool is_last = (chunk->flags & Chunk::ends_stream) != 0;
  const std::shared_ptr<av::Packet> packet = av::make_packet();
  av::av_new_packet(packet.get(), static_cast<int>(chunk->size));
  std::copy_n(chunk->bytes, chunk->size, packet->data);
  packet->pts = chunk->timestamp;
  av::avcodec_send_packet(parser->context.get(), is_last ? nullptr : packet.get());
  for (auto frame = av::make_frame(); av::avcodec_receive_frame(parser->context.get(), frame.get()) >= 0;
       frame = av::make_frame()) {
    if (!parser->take(frame)) return unknown_fault;
  }
  return !is_last || parser->show_all_but(0) ? 0 : unknown_fault;
}

int cuvidDestroyVideoParser(Parser* parser) {
  delete parser;
  return 0;
}

int cuvidCreateDecoder(Decoder** made, DecoderSettings* settings) {
  if (settings->target_width != settings->width || settings->target_height != settings->height) return invalid_value;
  *made = new Decoder{*settings};
  return 0;
}

int cuvidDecodePicture(Decoder* decoder, WholePicture* picture) {
  if (picture->index >= decoder->settings.surfaces || is_set_to("STAND_IN_NVDEC_FAILS", picture->number))
    return unknown_fault;
  decoder->surfaces[picture->index] = *picture;
  return 0;
}

int cuvidGetDecodeStatus(Decoder* decoder, int index, Outcome* outcome) {
  constexpr int success = 2;
  outcome->status =
      is_set_to("STAND_IN_NVDEC_CONCEALS", decoder->surfaces.at(index).number) ? Outcome::concealed : success;
  return 0;
}

int cuvidMapVideoFrame64(Decoder* decoder, int index, DevicePointer* surface, unsigned* pitch, MapSettings* settings) {
  if (++decoder->mapped > decoder->settings.output_surfaces) return unknown_fault;
  const av::Frame& frame = *decoder->surfaces.at(index).frame;
  const size_t height = decoder->settings.height, row = *pitch = (decoder->settings.width + 511) & ~511U;
  std::vector<uint8_t> pixels(row * height * 3 / 2, 0xee);
  for (int y = 0; y < frame.height; ++y) {
    std::copy_n(frame.data[0] + ptrdiff_t{y} * frame.linesize[0], frame.width, &pixels[y * row]);
    for (int x = 0; y % 2 == 0 && x < frame.width + frame.width % 2; ++x) {
      pixels[(height + y / 2) * row + x] = frame.data[1 + x % 2][y / 2 * frame.linesize[1] + x / 2];
    }
  }
  call_driver("cuMemAlloc_v2", surface, pixels.size());
  return call_driver("cuMemcpyHtoDAsync_v2", *surface, pixels.data(), pixels.size(), settings->stream);
}

int cuvidUnmapVideoFrame64(Decoder* decoder, DevicePointer surface) {
  --decoder->mapped;
  return call_driver("cuMemFree_v2", surface);
}

int cuvidDestroyDecoder(Decoder* decoder) {
  if (decoder->mapped != 0) std::abort();
  delete decoder;
  return 0;
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace kiln::nvdec::stand_in
