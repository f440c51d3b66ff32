#include "video/image.h"

#include "base/error.h"
#include "base/shape.h"
#include "video/complaints.h"
#include "video/orientation.h"

namespace kiln::video {
namespace {

/// FFmpeg has a second name for each format in full range, and would rescale it whatever it is told.
int without_range(int format) {
  std::string name = av::av_pix_fmt_desc_get(format)->name;
  return name.starts_with("yuvj") ? av::av_get_pix_fmt(name.erase(3, 1).c_str()) : format;
}

}  // namespace

int ColorTags::matrix_at(int width, int height) const {
  constexpr int reserved = 3;
  if (matrix != identity && matrix != unspecified && matrix != reserved) return matrix;
  return width >= 1280 || height > 576 ? bt709 : bt601;
}

bool Image::set_colors(const ColorTags& stream) {
  tags = stream;
  const int matrix = tags.matrix_at(frame.width, frame.height);
  frame.range = tags.is_full_range ? ColorRange::full : ColorRange::limited;
  frame.matrix = matrix == ColorTags::bt709    ? ColorMatrix::bt709
                 : matrix == ColorTags::bt2020 ? ColorMatrix::bt2020
                                               : ColorMatrix::bt601;
  return frame.matrix != ColorMatrix::bt601 || matrix == ColorTags::bt470 || matrix == ColorTags::bt601;
}

Planes Planes::allocate(int format, int width, int height, std::shared_ptr<const void>& storage) {
  constexpr int64_t slack = 64;
  const bool is_nv12 = format == av::nv12;
  const int64_t pitch = round_up(int64_t{width} * (is_nv12 ? 1 : 3), slack);
  auto* const bytes =
      static_cast<uint8_t*>(av::av_malloc(pitch * (height + (is_nv12 ? ceil_div(height, 2) : 0)) + slack));
  if (bytes == nullptr) throw std::bad_alloc();
  storage = std::shared_ptr<void>(bytes, [](void* given) { av::av_free(given); });
  const int row = static_cast<int>(pitch);
  return {format, width, height, {}, {bytes, is_nv12 ? bytes + pitch * height : nullptr}, {row, is_nv12 ? row : 0}};
}

Planes Planes::of(av::Frame& frame, const ColorTags& tags) {
  Planes planes{frame.format, frame.width, frame.height, tags};
  std::copy_n(frame.data.begin(), planes.data.size(), planes.data.begin());
  std::copy_n(frame.linesize.begin(), planes.pitch.size(), planes.pitch.begin());
  return planes;
}

void Scaler::convert(const Planes& from, const Planes& to) {
  const int from_matrix = from.tags.matrix_at(from.width, from.height),
            to_matrix = to.tags.matrix_at(to.width, to.height);
  const int from_range = from.tags.is_full_range ? 1 : 0, to_range = to.tags.is_full_range ? 1 : 0;
  const std::array setting{from.format, from.width, from.height, from_matrix, from_range,
                           to.format,   to.width,   to.height,   to_matrix,   to_range};
  if (!context_ || setting != setting_) {
    // Its quicker ways to RGB darken a picture by a level or two.
    const int flags = av::sws_bilinear | (to.format == av::nv12 ? 0 : av::sws_accurate_rounding | av::sws_full_chroma);
    av::ScaleContext* const made = av::sws_getContext(from.width, from.height, without_range(from.format), to.width,
                                                      to.height, to.format, flags, nullptr, nullptr, nullptr);
    if (made == nullptr)
      fail("FFmpeg cannot convert pixels of the format {}", av::av_pix_fmt_desc_get(from.format)->name);
    context_.reset(made, [](av::ScaleContext* context) { av::sws_freeContext(context); });
    constexpr int unchanged = 1 << 16;
    av::sws_setColorspaceDetails(made, av::sws_getCoefficients(from_matrix), from_range,
                                 av::sws_getCoefficients(to_matrix), to_range, 0, unchanged, unchanged);
    setting_ = setting;
  }
  av::check(av::sws_scale(context_.get(), from.data.data(), from.pitch.data(), 0, from.height, to.data.data(),
                          to.pitch.data()),
            "convert a frame");
}

std::vector<uint8_t> rgb_of(const Image& image) {
  const Frame& frame = image.frame;
  const auto* pixels = static_cast<const uint8_t*>(frame.data);
  size_t pitch = frame.pitch;
  std::shared_ptr<const void> storage;
  if (frame.format == PixelFormat::nv12) {
    const size_t chroma_at = static_cast<const uint8_t*>(frame.chroma) - pixels;
    std::vector<uint8_t> downloaded;
    if (frame.on_gpu) {
      const size_t bytes = chroma_at + (frame.height - 1) / 2 * pitch + round_up(frame.width, 2);
      downloaded.resize(bytes + pitch);
      image.download(downloaded.data(), pixels, bytes);
      pixels = downloaded.data();
    }
    auto* const luma = const_cast<uint8_t*>(pixels);
    const int row = static_cast<int>(pitch);
    const Planes rgb = Planes::allocate(av::rgb24, frame.width, frame.height, storage);
    Complaints ignored;
    const Complaints::Scope scope(ignored);
    Scaler().convert({av::nv12, frame.width, frame.height, image.tags, {luma, luma + chroma_at}, {row, row}}, rgb);
    pixels = rgb.data[0];
    pitch = rgb.pitch[0];
  }
  std::vector<uint8_t> packed(size_t{3} * frame.width * frame.height);
  copy_upright(pixels, frame.width, frame.height, pitch, 1, packed.data());
  return packed;
}

}  // namespace kiln::video
