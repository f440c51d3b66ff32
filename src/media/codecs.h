#pragma once

#include <string>
#include <string_view>

#include "media/picture.h"

namespace kiln::media {

/// A picture as its file stores it.
struct Decoded {
  Picture picture;
  int orientation = 1;  ///< as EXIF and TIFF number them
  bool had_16_bits = false;
};

Decoded decode_jpeg(std::string_view bytes);
Decoded decode_png(std::string_view bytes);
Decoded decode_webp(std::string_view bytes);
Decoded decode_tiff(std::string_view bytes);
Decoded decode_bmp(std::string_view bytes);
/// PBM, PGM and PPM.
Decoded decode_netpbm(std::string_view bytes);

std::string encode_jpeg(const Picture& picture);
std::string encode_png(const Picture& picture);

}  // namespace kiln::media
