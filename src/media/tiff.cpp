#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

#include "base/error.h"
#include "media/codecs.h"

/// Takes the place of libtiff's codec for JBIG faxes, which would link a library under the GPL into the command.
extern "C" int TIFFInitJBIG(TIFF* /*tiff*/, int /*scheme*/) {
  TIFFError("TIFF", "JBIG compression is not supported");
  return 0;
}

namespace kiln::media {
namespace {

/// libtiff has one handler for the whole process, and calls it on the thread that met the fault.
thread_local std::string tiff_complaint;

void keep_tiff_error(const char* /*module*/, const char* format, va_list arguments) {
  std::array<char, 256> text{};
  std::vsnprintf(text.data(), text.size(), format, arguments);
  if (tiff_complaint.empty()) tiff_complaint = text.data();
}

[[noreturn]] void refuse_damaged_tiff() { fail("the file is cut short or damaged: {}", tiff_complaint); }

struct TiffSource {
  std::string_view bytes;
  uint64_t place = 0;

  static TiffSource& of(thandle_t handle) { return *static_cast<TiffSource*>(handle); }
};

using Tiff = std::unique_ptr<TIFF, void (*)(TIFF*)>;

Tiff open_tiff(TiffSource& source) {
  [[maybe_unused]] static const auto handlers =
      std::pair(TIFFSetErrorHandler(keep_tiff_error), TIFFSetWarningHandler(nullptr));
  const auto read = [](thandle_t handle, void* target, tmsize_t size) {
    auto& [bytes, place] = TiffSource::of(handle);
    const size_t count = place < bytes.size() ? bytes.copy(static_cast<char*>(target), size, place) : 0;
    place += count;
    return static_cast<tmsize_t>(count);
  };
  const auto seek = [](thandle_t handle, toff_t offset, int from) {
    auto& [bytes, place] = TiffSource::of(handle);
    return place = offset + (from == SEEK_CUR ? place : from == SEEK_END ? bytes.size() : 0);
  };
  const auto size = [](thandle_t handle) -> toff_t { return TiffSource::of(handle).bytes.size(); };
  const auto map = [](thandle_t handle, void** start, toff_t* length) {
    *start = const_cast<char*>(TiffSource::of(handle).bytes.data());
    *length = TiffSource::of(handle).bytes.size();
    return 1;
  };
  tiff_complaint.clear();
  Tiff tiff(TIFFClientOpen(
                "TIFF", "r", &source, read, read, seek, [](thandle_t) { return 0; }, size, map,
                [](thandle_t, void*, toff_t) {}),
            TIFFClose);
  if (!tiff) refuse_damaged_tiff();
  return tiff;
}

template <class Value>
Value tiff_field(const Tiff& tiff, uint32_t tag) {
  Value value = 0;
  TIFFGetFieldDefaulted(tiff.get(), tag, &value);
  return value;
}

std::pair<uint32_t, uint32_t> tiff_size(const Tiff& tiff) {
  return {tiff_field<uint32_t>(tiff, TIFFTAG_IMAGEWIDTH), tiff_field<uint32_t>(tiff, TIFFTAG_IMAGELENGTH)};
}

/// Thumbnails, overviews and masks may follow the picture, but a further page would go unseen.
void require_one_page(TiffSource source) {
  const Tiff tiff = open_tiff(source);
  const auto first = tiff_size(tiff);
  while (TIFFReadDirectory(tiff.get()) != 0) {
    const auto [width, height] = tiff_size(tiff);
    const bool is_marked =
        (tiff_field<uint32_t>(tiff, TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) != 0;
    if (is_marked || (width <= (first.first + 1) / 2 && height <= (first.second + 1) / 2)) continue;
    throw Error("it has several pages", "split it into files, as `tiffsplit` does");
  }
}

/// Has libtiff take the first three bands as they are, with no alpha multiplied in.
void choose_bands(const Tiff& tiff) {
  const auto format = tiff_field<uint16_t>(tiff, TIFFTAG_SAMPLEFORMAT);
  if ((format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID) ||
      tiff_field<uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE) > 16) {
    throw Error("its samples are floats, signed or wider than 16 bits, so nothing says what is black and white",
                "scale it to 8 bits as the training pictures were");
  }
  const auto bands = tiff_field<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL);
  const auto photometric = tiff_field<uint16_t>(tiff, TIFFTAG_PHOTOMETRIC);
  if (photometric == PHOTOMETRIC_MINISBLACK && bands > Picture::channels) {
    throw Error(fmt::format("it has {} bands, and does not say which are red, green and blue", bands),
                "choose three, as `gdal_translate -b 1 -b 2 -b 3` does");
  }
  // GDAL marks three bands of 16 bits as grey.
  const bool is_rgb =
      photometric == PHOTOMETRIC_RGB || (photometric == PHOTOMETRIC_MINISBLACK && bands == Picture::channels);
  if (is_rgb) TIFFSetField(tiff.get(), TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB);
  const int extra = is_rgb ? bands - Picture::channels : photometric == PHOTOMETRIC_MINISBLACK ? bands - 1 : -1;
  if (extra < 0) return;
  std::vector<uint16_t> kinds(extra + 1, EXTRASAMPLE_ASSOCALPHA);
  TIFFSetField(tiff.get(), TIFFTAG_EXTRASAMPLES, extra, kinds.data());
}

}  // namespace

Decoded decode_tiff(std::string_view bytes) {
  TiffSource source{bytes};
  require_one_page(source);
  const Tiff tiff = open_tiff(source);
  const auto [width, height] = tiff_size(tiff);
  Picture::check_size(width, height);
  if (TIFFIsTiled(tiff.get()) != 0) {
    with_context("its tiles", [&] {
      Picture::check_size(tiff_field<uint32_t>(tiff, TIFFTAG_TILEWIDTH),
                          tiff_field<uint32_t>(tiff, TIFFTAG_TILELENGTH));
    });
  }
  choose_bands(tiff);
  std::array<char, 1024> reason{};
  if (TIFFRGBAImageOK(tiff.get(), reason.data()) == 0) throw Error(reason.data(), "convert it to PNG");

  // libtiff can flip but not turn, so it is asked for the rows as they are stored.
  const int orientation = tiff_field<uint16_t>(tiff, TIFFTAG_ORIENTATION);
  const auto raster = std::make_unique_for_overwrite<uint32_t[]>(size_t{width} * height);
  tiff_complaint.clear();
  const int is_read = TIFFReadRGBAImageOriented(tiff.get(), width, height, raster.get(), orientation, 1);
  if (is_read == 0 || !tiff_complaint.empty()) refuse_damaged_tiff();
  Picture picture = Picture::blank(width, height);
  uint8_t* sample = picture.pixels.data();
  for (size_t at = 0; at < size_t{width} * height; ++at) {
    for (const uint32_t value : {TIFFGetR(raster[at]), TIFFGetG(raster[at]), TIFFGetB(raster[at])}) *sample++ = value;
  }
  return {std::move(picture), orientation, tiff_field<uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE) == 16};
}

}  // namespace kiln::media
