#pragma once

#include "video/decoder.h"

namespace kiln::nvdec {

/// Decodes into the memory of that GPU. It throws Error, at once or later, for whatever it cannot decode as FFmpeg
/// would, damage in a stored video included. A video::FallbackDecoder then goes on.
std::unique_ptr<video::Decoder> make_decoder(const video::Stream& stream, int gpu);

}  // namespace kiln::nvdec
