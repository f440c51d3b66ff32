// Holds Kiln's declarations of NVDEC's interface to the headers that FFmpeg is built with. It only has to compile.
#include "nvdec/cuvid.h"

#include <cstddef>

// clang-format off
#include <ffnvcodec/dynlink_cuda.h>
#include <ffnvcodec/dynlink_nvcuvid.h>

namespace kiln::nvdec {

#define AT(ours, theirs) static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && sizeof(Ours::ours) == sizeof(Theirs::theirs));
#define SAME(ours, theirs, members) \
  namespace same_##theirs { using Ours = ours; using Theirs = theirs; static_assert(sizeof(Ours) == sizeof(Theirs)); members }

SAME(Sequence, CUVIDEOFORMAT, AT(codec, codec) AT(is_progressive, progressive_sequence) AT(extra_luma_bits, bit_depth_luma_minus8)
     AT(least_surfaces, min_num_decode_surfaces) AT(coded_width, coded_width) AT(coded_height, coded_height) AT(shown, display_area)
     AT(chroma, chroma_format) AT(primaries, video_signal_description.color_primaries)
     AT(matrix, video_signal_description.matrix_coefficients))
SAME(Display, CUVIDPARSERDISPINFO, AT(index, picture_index) AT(further_fields, repeat_first_field) AT(timestamp, timestamp))
SAME(ParserSettings, CUVIDPARSERPARAMS, AT(surfaces, ulMaxNumDecodeSurfaces) AT(error_threshold, ulErrorThreshold)
     AT(display_delay, ulMaxDisplayDelay) AT(user, pUserData) AT(on_sequence, pfnSequenceCallback) AT(on_picture, pfnDecodePicture)
     AT(on_display, pfnDisplayPicture))
SAME(Chunk, CUVIDSOURCEDATAPACKET, AT(flags, flags) AT(size, payload_size) AT(bytes, payload) AT(timestamp, timestamp))
SAME(Abilities, CUVIDDECODECAPS, AT(extra_bits, nBitDepthMinus8) AT(is_supported, bIsSupported) AT(output_formats, nOutputFormatMask)
     AT(most_width, nMaxWidth) AT(most_blocks, nMaxMBCount) AT(least_height, nMinHeight))
SAME(DecoderSettings, CUVIDDECODECREATEINFO, AT(surfaces, ulNumDecodeSurfaces) AT(chroma, ChromaFormat) AT(flags, ulCreationFlags)
     AT(extra_bits, bitDepthMinus8) AT(most_height, ulMaxHeight) AT(source_area, display_area) AT(output_format, OutputFormat)
     AT(target_width, ulTargetWidth) AT(output_surfaces, ulNumOutputSurfaces) AT(lock, vidLock))
SAME(MapSettings, CUVIDPROCPARAMS, AT(top_field_first, top_field_first) AT(unpaired_field, unpaired_field) AT(stream, output_stream))
SAME(Outcome, CUVIDGETDECODESTATUS, AT(status, decodeStatus))

static_assert(offsetof(Picture, index) == offsetof(CUVIDPICPARAMS, CurrPicIdx));
static_assert(int(Codec::h264) == cudaVideoCodec_H264 && int(Codec::hevc) == cudaVideoCodec_HEVC && int(Codec::jpeg) == cudaVideoCodec_JPEG);
static_assert(Chunk::ends_stream == CUVID_PKT_ENDOFSTREAM && Chunk::has_timestamp == CUVID_PKT_TIMESTAMP && Chunk::ends_picture == CUVID_PKT_ENDOFPICTURE);
static_assert(Outcome::failed == cuvidDecodeStatus_Error && Outcome::concealed == cuvidDecodeStatus_Error_Concealed);
static_assert(DecoderSettings::on_video_engines == cudaVideoCreate_PreferCUVID);

}  // namespace kiln::nvdec
// clang-format on
