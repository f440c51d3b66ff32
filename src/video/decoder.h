#pragma once

#include <string>
#include <vector>

#include "video/image.h"
#include "video/stream.h"

namespace kiln::video {

struct Decoded {
  Image image;
  int64_t timestamp = av::no_timestamp;  ///< in the stream's time base
};

/// Turns one stream's packets into frames, in the order in which they are shown.
class Decoder {
 public:
  virtual ~Decoder() = default;

  /// Adds the frames that are ready, which may be those of earlier packets.
  virtual void decode(const Packet& packet, std::vector<Decoded>& frames) = 0;
  /// Adds the frames that are held back. A key frame may follow.
  virtual void flush(std::vector<Decoded>& frames) = 0;

  /// The first thing that was wrong with the stream; else empty.
  virtual std::string damage() const = 0;
};

}  // namespace kiln::video
