#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>

// libjpeg's headers need <cstdio> first, and this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "base/error.h"
#include "media/codecs.h"
#include "media/orientation.h"

namespace kiln::media {
namespace {

constexpr int exif_marker = JPEG_APP0 + 1;

[[noreturn]] void throw_message(j_common_ptr codec) {
  if (codec->err->msg_code == JERR_INPUT_EOF || codec->err->msg_code == JERR_NO_IMAGE) fail("the file is cut short");
  std::array<char, JMSG_LENGTH_MAX> message{};
  codec->err->format_message(codec, message.data());
  throw Error(message.data());
}

/// libjpeg only warns of lost data, and goes on with grey.
void refuse_lost_data(j_common_ptr codec, int level) {
  if (level >= 0) return;
  const int code = codec->err->msg_code;
  const bool lacks_scans = code == JWRN_JPEG_EOF && reinterpret_cast<j_decompress_ptr>(codec)->progressive_mode != 0;
  if (lacks_scans || code == JWRN_HIT_MARKER || code == JWRN_MUST_RESYNC || code == JWRN_HUFF_BAD_CODE) {
    fail("the file is cut short or damaged");
  }
}

/// Each scan costs a pass over the picture, however few bytes it has.
void limit_scans(j_common_ptr codec) {
  constexpr int most_scans = 200;
  if (reinterpret_cast<j_decompress_ptr>(codec)->input_scan_number > most_scans) {
    fail("it has more than {} scans", most_scans);
  }
}

void convert_cmyk_row(const std::vector<uint8_t>& inks, bool is_inverted, uint8_t* rgb) {
  const auto paper = [&](size_t at) { return is_inverted ? inks[at] : UINT8_MAX - inks[at]; };
  for (size_t at = 0; at < inks.size(); at += 4) {
    for (int channel = 0; channel < Picture::channels; ++channel) {
      *rgb++ = static_cast<uint8_t>((paper(at + channel) * paper(at + 3) + UINT8_MAX / 2) / UINT8_MAX);
    }
  }
}

template <class Struct>
struct Codec : Struct {
  Codec() : Struct{} {
    this->err = jpeg_std_error(&errors);
    errors.error_exit = throw_message;
  }
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  ~Codec() { jpeg_destroy(reinterpret_cast<j_common_ptr>(static_cast<Struct*>(this))); }

  jpeg_error_mgr errors{};
};

}  // namespace

Decoded decode_jpeg(std::string_view bytes) {
  Codec<jpeg_decompress_struct> codec;
  codec.errors.emit_message = refuse_lost_data;
  jpeg_create_decompress(&codec);
  jpeg_progress_mgr progress{.progress_monitor = limit_scans};
  codec.progress = &progress;
  jpeg_mem_src(&codec, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_save_markers(&codec, exif_marker, UINT16_MAX);
  jpeg_read_header(&codec, TRUE);

  Decoded decoded{Picture::blank(codec.image_width, codec.image_height)};
  for (jpeg_saved_marker_ptr marker = codec.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view content(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (!content.starts_with("Exif")) continue;
    decoded.orientation = exif_orientation(content);
    break;
  }
  const bool is_cmyk = codec.num_components == 4;
  codec.out_color_space = is_cmyk ? JCS_CMYK : JCS_RGB;
  std::vector<uint8_t> inks(is_cmyk ? size_t{codec.image_width} * 4 : 0);
  jpeg_start_decompress(&codec);
  for (int y = 0; y < decoded.picture.height; ++y) {
    uint8_t* row = is_cmyk ? inks.data() : decoded.picture.at(0, y);
    jpeg_read_scanlines(&codec, &row, 1);
    if (is_cmyk) convert_cmyk_row(inks, codec.saw_Adobe_marker != 0, decoded.picture.at(0, y));
  }
  return decoded;
}

std::string encode_jpeg(const Picture& picture) {
  constexpr int quality = 92;
  constexpr size_t first_size = 1 << 16;
  struct Destination : jpeg_destination_mgr {
    std::string bytes;
  } destination{};
  static constexpr auto grow = [](j_compress_ptr codec) -> boolean {
    auto& target = *static_cast<Destination*>(codec->dest);
    const size_t used = target.bytes.size();
    target.bytes.resize(2 * used + first_size);
    target.next_output_byte = reinterpret_cast<JOCTET*>(target.bytes.data() + used);
    target.free_in_buffer = target.bytes.size() - used;
    return TRUE;
  };
  destination.init_destination = [](j_compress_ptr codec) { grow(codec); };
  destination.empty_output_buffer = grow;
  destination.term_destination = [](j_compress_ptr) {};

  Codec<jpeg_compress_struct> codec;
  jpeg_create_compress(&codec);
  codec.dest = &destination;
  codec.image_width = picture.width;
  codec.image_height = picture.height;
  codec.input_components = Picture::channels;
  codec.in_color_space = JCS_RGB;
  jpeg_set_defaults(&codec);
  jpeg_set_quality(&codec, quality, TRUE);
  jpeg_start_compress(&codec, TRUE);
  for (int y = 0; y < picture.height; ++y) {
    auto* row = const_cast<uint8_t*>(picture.at(0, y));
    jpeg_write_scanlines(&codec, &row, 1);
  }
  jpeg_finish_compress(&codec);
  destination.bytes.resize(destination.bytes.size() - destination.free_in_buffer);
  return std::move(destination.bytes);
}

}  // namespace kiln::media
