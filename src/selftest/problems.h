#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "ops/heads/placed_frame.h"

namespace kiln::selftest {

/// A small graph on odd sizes, for random_inputs().
struct Problem {
  std::string name;
  Graph graph;
};

constexpr int frame_width = 75, frame_height = 50, frame_bytes = frame_width * frame_height * 3;

/// One RGB frame of that size, resized to 60 by 40 in an input of 64 by 48.
Tensor placed_frame(const uint8_t* pixels);

/// Between them they need every kernel but that of masks. `pixels` are a frame that both the host and the GPU can read.
std::vector<Problem> problems(const uint8_t* pixels);

}  // namespace kiln::selftest
