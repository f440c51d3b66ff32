#pragma once

#include "kiln/pipeline.h"
#include "video/image.h"
#include "video/stream.h"

namespace kiln::pipeline {

/// What stands behind each DecodedFrame, with all that a video::Writer needs.
struct KeptFrame : DecodedFrame {
  Frame frame() const override { return image.frame; }
  std::vector<uint8_t> rgb() const override { return video::rgb_of(image); }

  video::Image image;
  std::shared_ptr<const video::Stream> stream;
  std::vector<video::SoundPacket> sound;  ///< what has come since the frame before
  bool has_last_sound = false;
};

}  // namespace kiln::pipeline
