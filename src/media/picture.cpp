#include "media/picture.h"

#include <algorithm>
#include <array>

#include "base/files.h"
#include "base/text.h"
#include "media/codecs.h"
#include "media/orientation.h"

namespace kiln::media {
namespace {

using namespace std::string_view_literals;

struct Format {
  std::string_view name;
  size_t offset;
  std::string_view signature;
  Decoded (*decode)(std::string_view) = nullptr;  ///< null for a format that is known only to be named
};

constexpr std::array formats{
    Format{"JPEG", 0, "\xff\xd8\xff", decode_jpeg},
    Format{"PNG", 0, "\x89PNG", decode_png},
    Format{"WebP", 8, "WEBP", decode_webp},
    Format{"BMP", 0, "BM", decode_bmp},
    Format{"TIFF", 0, "II*\0"sv, decode_tiff},
    Format{"TIFF", 0, "MM\0*"sv, decode_tiff},
    Format{"TIFF", 0, "II+\0"sv, decode_tiff},
    Format{"TIFF", 0, "MM\0+"sv, decode_tiff},
    Format{"GIF", 0, "GIF8"},
    Format{"JPEG 2000", 4, "jP  "},
    Format{"HEIC", 4, "ftyphei"},
    Format{"HEIC", 4, "ftypmif"},
    Format{"AVIF", 4, "ftypavi"},
    Format{"PDF", 0, "%PDF"},
};

/// "P1" to "P6", white space, and a comment or the width.
bool starts_as_netpbm(std::string_view bytes) {
  const size_t next = bytes.find_first_not_of(" \t\r\n", 2);
  return next > 2 && next < bytes.size() && bytes[0] == 'P' && bytes[1] >= '1' && bytes[1] <= '6' &&
         "#0123456789"sv.find(bytes[next]) != std::string_view::npos;
}

const Format* format_of(std::string_view bytes) {
  static constexpr Format netpbm{"PGM or PPM", 0, "P", decode_netpbm};
  if (starts_as_netpbm(bytes)) return &netpbm;
  const auto* found = std::find_if(formats.begin(), formats.end(), [&](const Format& format) {
    return bytes.substr(std::min(format.offset, bytes.size())).starts_with(format.signature);
  });
  return found == formats.end() ? nullptr : found;
}

[[noreturn]] void refuse_unknown(std::string_view bytes) {
  if (bytes.empty()) fail("the file is empty");
  if (bytes.starts_with("version https://git-lfs")) throw Error("it is a Git LFS pointer", "run `git lfs pull`");
  if (trimmed(bytes).starts_with('<')) throw Error("it is a web page or XML, not a picture", "download it again");
  fail("it is not a JPEG, PNG, TIFF, WebP, BMP, PGM or PPM picture");
}

/// Cameras store 10 or 12 bits in 16 without saying so, and a model would be shown a black picture.
void require_full_scale(const Picture& picture) {
  constexpr uint8_t top_of_12_bits = 16;
  if (*std::max_element(picture.pixels.begin(), picture.pixels.end()) > top_of_12_bits) return;
  throw Error("it has 16 bits a sample but uses at most 12, and does not say which value is white",
              "scale it to 8 bits as the training pictures were");
}

}  // namespace

void Picture::check_size(int64_t width, int64_t height) {
  if (std::min(width, height) < 1) fail("the picture is {}x{}, and has no pixels", width, height);
  if (std::max(width, height) > longest_side || width * height > most_pixels) {
    throw Error(fmt::format("the picture is {}x{}, and the limits are {} pixels a side and {} million in all", width,
                            height, longest_side, most_pixels / 1'000'000),
                "scale it down, or cut it into tiles");
  }
}

Picture Picture::blank(int64_t width, int64_t height) {
  check_size(width, height);
  return {static_cast<int>(width), static_cast<int>(height), std::vector<uint8_t>(width * height * channels)};
}

bool starts_a_picture(std::string_view bytes) {
  const Format* format = format_of(bytes);
  // Any text may start with BMP's two letters, but none has the zero bytes of its header.
  return format != nullptr && format->decode != nullptr &&
         (format->decode != decode_bmp || bytes.find('\0') != std::string_view::npos);
}

Picture decode_picture(std::string_view bytes) {
  const Format* format = format_of(bytes);
  if (format == nullptr) refuse_unknown(bytes);
  if (format->decode == nullptr) {
    throw Error(fmt::format("it is a {} file, which Kiln does not read", format->name), "convert it to JPEG or PNG");
  }
  Decoded decoded =
      with_context(fmt::format("cannot read the {}", format->name), [&] { return format->decode(bytes); });
  if (decoded.had_16_bits) require_full_scale(decoded.picture);
  return upright(std::move(decoded.picture), decoded.orientation);
}

Picture read_picture(const std::filesystem::path& file) {
  const Blob content = read_file(file);
  return with_context(file.string(), [&] { return decode_picture(content.bytes); });
}

void write_picture(const std::filesystem::path& file, const Picture& picture) {
  write_file(file, with_context(file.string(),
                                [&] { return has_jpeg_name(file) ? encode_jpeg(picture) : encode_png(picture); }));
}

std::string extension_of(const std::filesystem::path& file) { return lower_case(file.extension().string()); }

bool has_jpeg_name(const std::filesystem::path& file) {
  const std::string extension = extension_of(file);
  return extension == ".jpg" || extension == ".jpeg" || extension == ".jfif";
}

}  // namespace kiln::media
