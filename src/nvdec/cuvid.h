#pragma once

#include <array>
#include <cstdint>

#include "cuda/runtime/driver.h"

// The part of NVDEC's interface that Kiln uses, declared here so that Kiln builds without the Video Codec SDK. The
// driver's libnvcuvid has the functions. Reserved members must be zero.
namespace kiln::nvdec {

using cuda::Handle;

enum class Codec : int { h264 = 4, jpeg = 5, hevc = 8 };
enum class Chroma : int { monochrome, yuv420, yuv422, yuv444 };

template <class Number>
struct Rectangle {
  Number left = 0, top = 0, right = 0, bottom = 0;
};

/// CUVIDEOFORMAT
struct Sequence {
  Codec codec{};
  std::array<unsigned, 2> frame_rate{};
  uint8_t is_progressive = 0, extra_luma_bits = 0, extra_chroma_bits = 0, least_surfaces = 0;
  unsigned coded_width = 0, coded_height = 0;
  Rectangle<int> shown;
  Chroma chroma{};
  unsigned bit_rate = 0;
  std::array<int, 2> aspect{};
  uint8_t signal = 0, primaries = 0, transfer = 0, matrix = 0;
  unsigned header_bytes = 0;

  bool is_full_range() const { return (signal & 8) != 0; }
};

/// The start of CUVIDPICPARAMS, which goes from the parser to the decoder as it is.
struct Picture {
  int width_in_blocks = 0, height_in_blocks = 0, index = 0;
};

/// CUVIDPARSERDISPINFO
struct Display {
  int index = 0, is_progressive = 0, top_field_first = 0, further_fields = 0;
  int64_t timestamp = 0;
};

/// CUVIDPARSERPARAMS. A callback returns 0 for failure.
struct ParserSettings {
  Codec codec{};
  unsigned surfaces = 1, clock_rate = 0, error_threshold = 0, display_delay = 0;
  std::array<unsigned, 5> reserved{};
  void* user = nullptr;
  int (*on_sequence)(void*, Sequence*) = nullptr;  ///< returns the number of surfaces
  int (*on_picture)(void*, Picture*) = nullptr;
  int (*on_display)(void*, Display*) = nullptr;
  std::array<void*, 8> more_reserved{};
};

/// CUVIDSOURCEDATAPACKET
struct Chunk {
  static constexpr uint64_t ends_stream = 1, has_timestamp = 2, ends_picture = 8;

  uint64_t flags = 0, size = 0;
  const uint8_t* bytes = nullptr;
  int64_t timestamp = 0;
};

/// CUVIDDECODECAPS
struct Abilities {
  Codec codec{};
  Chroma chroma{};
  unsigned extra_bits = 0;
  std::array<unsigned, 3> reserved{};
  uint8_t is_supported = 0, engines = 0;
  uint16_t output_formats = 0;  ///< the lowest bit is NV12
  unsigned most_width = 0, most_height = 0, most_blocks = 0;
  uint16_t least_width = 0, least_height = 0;
  std::array<unsigned, 11> more_reserved{};
};

/// CUVIDDECODECREATEINFO. The defaults give NV12, with fields woven.
struct DecoderSettings {
  static constexpr uint64_t on_video_engines = 4;

  uint64_t width = 0, height = 0, surfaces = 0;
  Codec codec{};
  Chroma chroma{};
  uint64_t flags = on_video_engines, extra_bits = 0, intra_only = 0, most_width = 0, most_height = 0, reserved = 0;
  Rectangle<int16_t> source_area;
  int output_format = 0, deinterlacing = 0;
  uint64_t target_width = 0, target_height = 0, output_surfaces = 0;
  Handle lock = nullptr;
  Rectangle<int16_t> target_area;
  std::array<uint64_t, 5> more_reserved{};
};

/// CUVIDPROCPARAMS
struct MapSettings {
  int is_progressive = 0, second_field = 0, top_field_first = 0, unpaired_field = 0;
  std::array<uint64_t, 5> reserved{};
  Handle stream = nullptr;
  std::array<uint64_t, 25> more_reserved{};
};

/// CUVIDGETDECODESTATUS
struct Outcome {
  static constexpr int failed = 8, concealed = 9;

  int status = 0;
  std::array<unsigned, 31> reserved{};
  std::array<void*, 8> more_reserved{};
};

/// Each returns a CUDA status, and needs a current context.
struct Cuvid {
  int (*abilities)(Abilities*);
  int (*create_parser)(Handle*, ParserSettings*);
  int (*parse)(Handle, Chunk*);
  int (*destroy_parser)(Handle);
  int (*create_decoder)(Handle*, DecoderSettings*);
  int (*decode)(Handle, Picture*);
  int (*outcome)(Handle, int, Outcome*);
  int (*map)(Handle, int, cuda::DevicePointer*, unsigned*, MapSettings*);
  int (*unmap)(Handle, cuda::DevicePointer);
  int (*destroy_decoder)(Handle);
  int (*create_lock)(Handle*, Handle);
  int (*destroy_lock)(Handle);
};

/// Throws Error where the library is missing.
const Cuvid& cuvid();

}  // namespace kiln::nvdec
