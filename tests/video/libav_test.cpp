// Holds Kiln's declarations to the installed headers. For another release, put its headers on CPLUS_INCLUDE_PATH.
#include "video/libav.h"

#include <gtest/gtest.h>

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavcodec/bsf.h>
#include <libavformat/avformat.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>
}

namespace av = kiln::video::av;

constexpr int release = LIBAVFORMAT_VERSION_MAJOR - av::oldest_major;

#define STAYS(type, name)                                               \
  static_assert(offsetof(av::type, name) == offsetof(AV##type, name) && \
                sizeof(av::type::name) == sizeof(AV##type::name));
#define MOVES(type, name)                                     \
  EXPECT_EQ(av::name.offsets[release], offsetof(type, name)); \
  static_assert(sizeof(av::name(nullptr)) == sizeof(type::name));

using AVIoContext = AVIOContext;
using AVPixelFormatDescriptor = AVPixFmtDescriptor;

// clang-format off
STAYS(InputFormat, name) STAYS(IoContext, buffer) STAYS(PacketSideData, data) STAYS(FrameSideData, data)
STAYS(FormatContext, iformat) STAYS(FormatContext, pb) STAYS(FormatContext, nb_streams) STAYS(FormatContext, streams)
STAYS(CodecParameters, codec_type) STAYS(CodecParameters, codec_id) STAYS(CodecParameters, codec_tag)
STAYS(CodecParameters, extradata) STAYS(CodecParameters, extradata_size)
STAYS(Packet, pts) STAYS(Packet, dts) STAYS(Packet, data) STAYS(Packet, size) STAYS(Packet, stream_index)
STAYS(Packet, flags) STAYS(Packet, duration)
STAYS(Frame, data) STAYS(Frame, linesize) STAYS(Frame, width) STAYS(Frame, height) STAYS(Frame, nb_samples)
STAYS(Frame, format)
STAYS(PixelFormatDescriptor, name) STAYS(PixelFormatDescriptor, nb_components) STAYS(PixelFormatDescriptor, flags)
STAYS(PixelFormatDescriptor, log2_chroma_w) STAYS(PixelFormatDescriptor, log2_chroma_h)

TEST(Libav, MembersAreWhereTheHeadersHaveThem) {
  ASSERT_TRUE(release >= 0 && release < av::release_count);
  MOVES(AVFormatContext, duration) MOVES(AVFormatContext, interrupt_callback)
  MOVES(AVStream, codecpar) MOVES(AVStream, time_base) MOVES(AVStream, nb_frames) MOVES(AVStream, disposition)
  MOVES(AVStream, discard) MOVES(AVStream, sample_aspect_ratio)
  MOVES(AVCodecContext, opaque) MOVES(AVCodecContext, framerate) MOVES(AVCodecContext, sample_fmt)
  MOVES(AVFrame, pts) MOVES(AVFrame, sample_rate) MOVES(AVFrame, color_range) MOVES(AVFrame, color_primaries)
  MOVES(AVFrame, color_trc) MOVES(AVFrame, colorspace) MOVES(AVFrame, best_effort_timestamp)
  MOVES(AVFrame, decode_error_flags)
  MOVES(AVBSFContext, par_in) MOVES(AVBSFContext, par_out)
#if LIBAVFORMAT_VERSION_MAJOR > 60
  MOVES(AVCodecParameters, coded_side_data) MOVES(AVCodecParameters, nb_coded_side_data)
#endif
}
// clang-format on

static_assert(av::no_timestamp == AV_NOPTS_VALUE && av::video_type == AVMEDIA_TYPE_VIDEO &&
              av::audio_type == AVMEDIA_TYPE_AUDIO);
static_assert(av::key_packet == AV_PKT_FLAG_KEY && av::corrupt_packet == AV_PKT_FLAG_CORRUPT &&
              av::discarded_packet == AV_PKT_FLAG_DISCARD);
static_assert(av::yuv420p == AV_PIX_FMT_YUV420P && av::rgb24 == AV_PIX_FMT_RGB24 && av::nv12 == AV_PIX_FMT_NV12);
static_assert(av::planar_floats == AV_SAMPLE_FMT_FLTP && av::rgb_flag == AV_PIX_FMT_FLAG_RGB &&
              av::error_level == AV_LOG_ERROR);
static_assert(av::packet_display_matrix == AV_PKT_DATA_DISPLAYMATRIX &&
              av::frame_display_matrix == AV_FRAME_DATA_DISPLAYMATRIX);
static_assert(av::discard_all == AVDISCARD_ALL && av::attached_picture == AV_DISPOSITION_ATTACHED_PIC);
static_assert(av::non_blocking == AVFMT_FLAG_NONBLOCK && av::write_access == AVIO_FLAG_WRITE);
static_assert(av::sws_bilinear == SWS_BILINEAR && av::sws_full_chroma == SWS_FULL_CHR_H_INT &&
              av::sws_accurate_rounding == SWS_ACCURATE_RND);
static_assert(av::end_of_file == AVERROR_EOF && av::interrupted == AVERROR_EXIT &&
              av::invalid_data == AVERROR_INVALIDDATA);
static_assert(av::protocol_not_found == AVERROR_PROTOCOL_NOT_FOUND && av::unauthorized == AVERROR_HTTP_UNAUTHORIZED &&
              av::forbidden == AVERROR_HTTP_FORBIDDEN);

TEST(Libav, EachFunctionIsThere) {
#define FIND(library, name, ...) EXPECT_NE(av::find_function(av::Library::library, #name), nullptr);
  KILN_AV_FUNCTIONS(FIND)
}
