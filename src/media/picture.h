#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "kiln/detector_types.h"

namespace kiln::media {

/// Packed rows of RGB, eight bits a sample.
struct Picture {
  static constexpr int channels = 3;
  static constexpr int64_t longest_side = 65535, most_pixels = 250'000'000;

  int width = 0;
  int height = 0;
  std::vector<uint8_t> pixels;

  /// Throws Error for a size beyond the limits.
  static void check_size(int64_t width, int64_t height);
  /// Black, and of a checked size.
  static Picture blank(int64_t width, int64_t height);

  uint8_t* at(int x, int y) { return pixels.data() + (int64_t{y} * width + x) * channels; }
  const uint8_t* at(int x, int y) const { return pixels.data() + (int64_t{y} * width + x) * channels; }
  Frame frame() const { return {.data = pixels.data(), .width = width, .height = height}; }
};

/// Whether the first bytes of a file are those of a format that decode_picture() reads.
bool starts_a_picture(std::string_view bytes);

/// JPEG, PNG, TIFF, WebP, BMP or Netpbm, told apart by content, and turned upright as it says. Alpha is dropped.
Picture decode_picture(std::string_view bytes);
/// An Error names the file.
Picture read_picture(const std::filesystem::path& file);

/// JPEG where the name says so, else PNG. Replaces `file` whole or not at all.
void write_picture(const std::filesystem::path& file, const Picture& picture);

/// ".jpg" for "A.JPG".
std::string extension_of(const std::filesystem::path& file);
bool has_jpeg_name(const std::filesystem::path& file);

}  // namespace kiln::media
