#pragma once

#include <span>
#include <vector>

#include "heads/model_inputs.h"
#include "kiln/detector_types.h"

namespace kiln::vision {

struct Tile {
  int left = 0, top = 0;
  heads::Size size;
};

/// The whole frame first, for its large objects; then, if it is larger than `side`, squares that overlap by a fifth or
/// more. Each starts on even coordinates.
std::vector<Tile> tiles_of(heads::Size frame, int side);

/// The frame's objects, best first, from those of its tiles in their own pixels.
std::vector<Detection> merge_tiles(std::span<const Tile> tiles, std::span<std::vector<Detection>> found,
                                   const DetectorOptions& options);

}  // namespace kiln::vision
