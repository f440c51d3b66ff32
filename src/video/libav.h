#pragma once

#include <array>
#include <atomic>
#include <cstdarg>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

// The part of FFmpeg's libraries that Kiln uses. It is declared here, and opened at run time, so that one build of Kiln
// works with each release of FFmpeg and without any. tests/video/libav_test.cpp holds it to the installed headers.
namespace kiln::video::av {

/// The releases that are known, by libavformat's major version: FFmpeg 4.4, 5, 6, 7, 8 and 9.
constexpr int oldest_major = 58, release_count = 6;

/// The installed one, counted from the oldest. Throws Error, saying what to install, where there is none.
int release();

struct Rational {
  int num = 0, den = 1;

  bool is_known() const { return num > 0 && den > 0; }
  double value() const { return static_cast<double>(num) / den; }
};

struct BitstreamFilter;
struct BitstreamFilterContext;
struct Codec;
struct CodecContext;
struct Dictionary;
struct Filter;
struct FilterContext;
struct FilterGraph;
struct OutputFormat;
struct ScaleContext;
struct Stream;

// Of these structs only the start is declared, which every release shares. FFmpeg allocates them.

struct InputFormat {
  const char* name;
};

struct IoContext {
  const void* av_class;
  uint8_t* buffer;
};

struct FormatContext {
  const void* av_class;
  const InputFormat* iformat;
  const OutputFormat* oformat;
  void* priv_data;
  IoContext* pb;
  int ctx_flags;
  unsigned nb_streams;
  Stream** streams;
};

struct CodecParameters {
  int codec_type, codec_id;
  uint32_t codec_tag;
  uint8_t* extradata;
  int extradata_size;
};

struct Packet {
  void* buf;
  int64_t pts, dts;
  uint8_t* data;
  int size, stream_index, flags;
  void* side_data;
  int side_data_elems;
  int64_t duration;
};

struct Frame {
  std::array<uint8_t*, 8> data;
  std::array<int, 8> linesize;
  uint8_t** extended_data;
  int width, height, nb_samples, format;
};

struct PacketSideData {
  const uint8_t* data;
};

struct FrameSideData {
  int type;
  const uint8_t* data;
};

struct PixelFormatDescriptor {
  const char* name;
  uint8_t nb_components, log2_chroma_w, log2_chroma_h;
  uint64_t flags;
};

struct InterruptCallback {
  int (*callback)(void*);
  void* opaque;
};

/// A member that moves from one release to the next.
template <class Owner, class Value>
struct Member {
  std::array<size_t, release_count> offsets;

  Value& operator()(Owner* owner) const {
    return *reinterpret_cast<Value*>(reinterpret_cast<char*>(owner) + offsets[release()]);
  }
};

// clang-format off
constexpr Member<FormatContext, int64_t>                   duration              {1096,  72,  72, 104, 104, 104};
constexpr Member<FormatContext, InterruptCallback>         interrupt_callback    {1224, 200, 200, 216, 216, 216};
constexpr Member<Stream, CodecParameters*>                 codecpar              { 208, 208,  16,  16,  16,  16};
constexpr Member<Stream, Rational>                         time_base             {  24,  16,  32,  32,  32,  32};
constexpr Member<Stream, int64_t>                          nb_frames             {  48,  40,  56,  56,  56,  56};
constexpr Member<Stream, int>                              disposition           {  56,  48,  64,  64,  64,  64};
constexpr Member<Stream, int>                              discard               {  60,  52,  68,  68,  68,  68};
constexpr Member<Stream, Rational>                         sample_aspect_ratio   {  64,  56,  72,  72,  72,  72};
constexpr Member<CodecContext, void*>                      opaque                {  48,  48,  48,  48,  48,  48};
constexpr Member<CodecContext, Rational>                   framerate             { 872, 712, 704, 100, 100, 100};
constexpr Member<CodecContext, int>                        sample_fmt            { 408, 360, 360, 348, 348, 348};
constexpr Member<Frame, int64_t>                           pts                   { 136, 136, 136, 136, 136, 136};
constexpr Member<Frame, int>                               sample_rate           { 272, 208, 208, 192, 180, 180};
constexpr Member<Frame, int>                               color_range           { 384, 320, 320, 296, 280, 280};
constexpr Member<Frame, int>                               color_primaries       { 388, 324, 324, 300, 284, 284};
constexpr Member<Frame, int>                               color_trc             { 392, 328, 328, 304, 288, 288};
constexpr Member<Frame, int>                               colorspace            { 396, 332, 332, 308, 292, 292};
constexpr Member<Frame, int64_t>                           best_effort_timestamp { 408, 344, 344, 320, 304, 304};
constexpr Member<Frame, int>                               decode_error_flags    { 440, 376, 376, 344, 320, 320};
constexpr Member<BitstreamFilterContext, CodecParameters*> par_in                {  32,  24,  24,  24,  24,  24};
constexpr Member<BitstreamFilterContext, CodecParameters*> par_out               {  40,  32,  32,  32,  32,  32};

/// From this release on, a stream's side data is in its codec parameters.
constexpr int release_with_coded_side_data = 3;
constexpr Member<CodecParameters, PacketSideData*>         coded_side_data       {   0,   0,   0,  32,  32,  32};
constexpr Member<CodecParameters, int>                     nb_coded_side_data    {   0,   0,   0,  40,  40,  40};
// clang-format on

constexpr int64_t no_timestamp = INT64_MIN;
constexpr int video_type = 0, audio_type = 1;
constexpr int key_packet = 1, corrupt_packet = 2, discarded_packet = 4;
constexpr int yuv420p = 0, rgb24 = 2, nv12 = 23, planar_floats = 8, rgb_flag = 32;
constexpr int packet_display_matrix = 5, frame_display_matrix = 6;
constexpr int discard_all = 48, attached_picture = 1024, non_blocking = 4, write_access = 2, error_level = 16;
constexpr int sws_bilinear = 2, sws_full_chroma = 0x2000, sws_accurate_rounding = 0x40000;

constexpr int error_tag(unsigned a, unsigned b, unsigned c, unsigned d) {
  return -static_cast<int>(a | b << 8 | c << 16 | d << 24);
}
constexpr int end_of_file = error_tag('E', 'O', 'F', ' '), interrupted = error_tag('E', 'X', 'I', 'T');
constexpr int invalid_data = error_tag('I', 'N', 'D', 'A'), protocol_not_found = error_tag(0xf8, 'P', 'R', 'O');
constexpr int unauthorized = error_tag(0xf8, '4', '0', '1'), forbidden = error_tag(0xf8, '4', '0', '3');

/// `format` brings libavcodec and libavutil with it.
enum class Library { format, scale, filter, device };

/// Throws Error where the library or the function is missing.
void* find_function(Library library, const char* name);

/// Looked up at its first call.
template <class Signature>
class Function;

template <class Result, class... Parameters>
class Function<Result(Parameters...)> {
 public:
  constexpr Function(Library library, const char* name) : library_(library), name_(name) {}

  Result operator()(Parameters... arguments) const {
    if (address_ == nullptr) address_ = find_function(library_, name_);
    return reinterpret_cast<Result (*)(Parameters...)>(address_.load())(arguments...);
  }

 private:
  Library library_;
  const char* name_;
  mutable std::atomic<void*> address_ = nullptr;
};

using LogCallback = void (*)(void*, int, const char*, va_list);
using ReadCallback = int (*)(void*, uint8_t*, int);

#define KILN_AV_FUNCTIONS(F)                                                                                        \
  F(format, av_dict_free, void(Dictionary**))                                                                       \
  F(format, av_dict_set, int(Dictionary**, const char*, const char*, int))                                          \
  F(format, av_frame_alloc, Frame*())                                                                               \
  F(format, av_frame_free, void(Frame**))                                                                           \
  F(format, av_frame_get_buffer, int(Frame*, int))                                                                  \
  F(format, av_frame_get_side_data, FrameSideData*(const Frame*, int))                                              \
  F(format, av_free, void(void*))                                                                                   \
  F(format, av_get_pix_fmt, int(const char*))                                                                       \
  F(format, av_get_sample_fmt_name, const char*(int))                                                               \
  F(format, av_log_default_callback, void(void*, int, const char*, va_list))                                        \
  F(format, av_log_set_callback, void(LogCallback))                                                                 \
  F(format, av_malloc, void*(size_t))                                                                               \
  F(format, av_opt_get, int(void*, const char*, int, uint8_t**))                                                    \
  F(format, av_opt_get_int, int(void*, const char*, int, int64_t*))                                                 \
  F(format, av_opt_set, int(void*, const char*, const char*, int))                                                  \
  F(format, av_pix_fmt_desc_get, const PixelFormatDescriptor*(int))                                                 \
  F(format, av_strerror, int(int, char*, size_t))                                                                   \
                                                                                                                    \
  F(format, av_bsf_alloc, int(const BitstreamFilter*, BitstreamFilterContext**))                                    \
  F(format, av_bsf_free, void(BitstreamFilterContext**))                                                            \
  F(format, av_bsf_get_by_name, const BitstreamFilter*(const char*))                                                \
  F(format, av_bsf_init, int(BitstreamFilterContext*))                                                              \
  F(format, av_bsf_receive_packet, int(BitstreamFilterContext*, Packet*))                                           \
  F(format, av_bsf_send_packet, int(BitstreamFilterContext*, Packet*))                                              \
  F(format, av_new_packet, int(Packet*, int))                                                                       \
  F(format, av_packet_alloc, Packet*())                                                                             \
  F(format, av_packet_free, void(Packet**))                                                                         \
  F(format, av_packet_ref, int(Packet*, const Packet*))                                                             \
  F(format, av_packet_rescale_ts, void(Packet*, Rational, Rational))                                                \
  F(format, avcodec_alloc_context3, CodecContext*(const Codec*))                                                    \
  F(format, avcodec_find_decoder, const Codec*(int))                                                                \
  F(format, avcodec_find_decoder_by_name, const Codec*(const char*))                                                \
  F(format, avcodec_find_encoder_by_name, const Codec*(const char*))                                                \
  F(format, avcodec_flush_buffers, void(CodecContext*))                                                             \
  F(format, avcodec_free_context, void(CodecContext**))                                                             \
  F(format, avcodec_get_class, const void*())                                                                       \
  F(format, avcodec_get_name, const char*(int))                                                                     \
  F(format, avcodec_open2, int(CodecContext*, const Codec*, Dictionary**))                                          \
  F(format, avcodec_parameters_alloc, CodecParameters*())                                                           \
  F(format, avcodec_parameters_copy, int(CodecParameters*, const CodecParameters*))                                 \
  F(format, avcodec_parameters_free, void(CodecParameters**))                                                       \
  F(format, avcodec_parameters_from_context, int(CodecParameters*, const CodecContext*))                            \
  F(format, avcodec_parameters_to_context, int(CodecContext*, const CodecParameters*))                              \
  F(format, avcodec_receive_frame, int(CodecContext*, Frame*))                                                      \
  F(format, avcodec_receive_packet, int(CodecContext*, Packet*))                                                    \
  F(format, avcodec_send_frame, int(CodecContext*, const Frame*))                                                   \
  F(format, avcodec_send_packet, int(CodecContext*, const Packet*))                                                 \
                                                                                                                    \
  F(format, av_demuxer_iterate, const InputFormat*(void**))                                                         \
  F(format, av_find_best_stream, int(FormatContext*, int, int, int, const Codec**, int))                            \
  F(format, av_find_input_format, const InputFormat*(const char*))                                                  \
  F(format, av_guess_frame_rate, Rational(FormatContext*, Stream*, Frame*))                                         \
  F(format, av_guess_sample_aspect_ratio, Rational(FormatContext*, Stream*, Frame*))                                \
  F(format, av_interleaved_write_frame, int(FormatContext*, Packet*))                                               \
  F(format, av_read_frame, int(FormatContext*, Packet*))                                                            \
  F(format, av_write_trailer, int(FormatContext*))                                                                  \
  F(format, avformat_alloc_context, FormatContext*())                                                               \
  F(format, avformat_alloc_output_context2, int(FormatContext**, const OutputFormat*, const char*, const char*))    \
  F(format, avformat_close_input, void(FormatContext**))                                                            \
  F(format, avformat_find_stream_info, int(FormatContext*, Dictionary**))                                           \
  F(format, avformat_free_context, void(FormatContext*))                                                            \
  F(format, avformat_network_init, int())                                                                           \
  F(format, avformat_new_stream, Stream*(FormatContext*, const Codec*))                                             \
  F(format, avformat_open_input, int(FormatContext**, const char*, const InputFormat*, Dictionary**))               \
  F(format, avformat_write_header, int(FormatContext*, Dictionary**))                                               \
  F(format, avio_alloc_context, IoContext*(uint8_t*, int, int, void*, ReadCallback, void*, void*))                  \
  F(format, avio_closep, int(IoContext**))                                                                          \
  F(format, avio_context_free, void(IoContext**))                                                                   \
  F(format, avio_feof, int(IoContext*))                                                                             \
  F(format, avio_open, int(IoContext**, const char*, int))                                                          \
  F(format, avio_size, int64_t(IoContext*))                                                                         \
                                                                                                                    \
  F(scale, sws_freeContext, void(ScaleContext*))                                                                    \
  F(scale, sws_getCoefficients, const int*(int))                                                                    \
  F(scale, sws_getContext, ScaleContext*(int, int, int, int, int, int, int, void*, void*, const double*))           \
  F(scale, sws_scale, int(ScaleContext*, const uint8_t* const*, const int*, int, int, uint8_t* const*, const int*)) \
  F(scale, sws_setColorspaceDetails, int(ScaleContext*, const int*, int, const int*, int, int, int, int))           \
                                                                                                                    \
  F(filter, av_buffersink_get_frame, int(FilterContext*, Frame*))                                                   \
  F(filter, av_buffersrc_write_frame, int(FilterContext*, const Frame*))                                            \
  F(filter, avfilter_get_by_name, const Filter*(const char*))                                                       \
  F(filter, avfilter_graph_alloc, FilterGraph*())                                                                   \
  F(filter, avfilter_graph_config, int(FilterGraph*, void*))                                                        \
  F(filter, avfilter_graph_create_filter,                                                                           \
    int(FilterContext**, const Filter*, const char*, const char*, void*, FilterGraph*))                             \
  F(filter, avfilter_graph_free, void(FilterGraph**))                                                               \
  F(filter, avfilter_link, int(FilterContext*, unsigned, FilterContext*, unsigned))                                 \
                                                                                                                    \
  F(device, avdevice_register_all, void())

#define KILN_AV_DECLARE(library, name, ...) inline constinit Function<__VA_ARGS__> name{Library::library, #name};
KILN_AV_FUNCTIONS(KILN_AV_DECLARE)
// The first is gone from the release that has coded side data, or the one after.
KILN_AV_DECLARE(format, av_stream_get_side_data, const uint8_t*(const Stream*, int, size_t*))
KILN_AV_DECLARE(format, av_packet_side_data_get, const PacketSideData*(const PacketSideData*, int, int))
#undef KILN_AV_DECLARE

/// Takes over what FFmpeg has allocated. Throws std::bad_alloc for null.
template <class T>
std::shared_ptr<T> own(T* made, const Function<void(T**)>& free) {
  if (made == nullptr) throw std::bad_alloc();
  return {made, [&free](T* given) { free(&given); }};
}

inline std::shared_ptr<Packet> make_packet() { return own(av_packet_alloc(), av_packet_free); }
inline std::shared_ptr<Frame> make_frame() { return own(av_frame_alloc(), av_frame_free); }

std::string describe(int status);
/// Throws Error for a negative status, saying that Kiln cannot `act`.
void check(int status, std::string_view act);

/// Most members of a context are also options, whose names stay the same. False where it has no such option.
bool set_option(void* context, const char* name, const std::string& value);
/// Empty, or 0, where it has none.
std::string text_option(void* context, const char* name);
int64_t number_option(void* context, const char* name);

/// The options of a call that opens something. Those that a release does not know are ignored.
class Options {
 public:
  Options() = default;
  Options(const Options&) = delete;
  Options& operator=(const Options&) = delete;
  ~Options() {
    if (entries_ != nullptr) av_dict_free(&entries_);
  }

  void set(const char* name, const std::string& value) { av_dict_set(&entries_, name, value.c_str(), 0); }
  Dictionary** get() { return &entries_; }

 private:
  Dictionary* entries_ = nullptr;
};

}  // namespace kiln::video::av
