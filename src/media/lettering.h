#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace kiln::media {

/// How much of each pixel a line of text covers, from 0 to 255.
struct Lettering {
  int width = 0;
  int height = 0;
  std::vector<uint8_t> coverage;
};

/// In DejaVu Sans, which is compiled in.
Lettering letter(std::string_view text, int height);

}  // namespace kiln::media
