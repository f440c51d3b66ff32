#include "media/lettering.h"

#define STB_TRUETYPE_IMPLEMENTATION
#define STBTT_STATIC
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb_truetype.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

asm(".pushsection .rodata\n"
    ".balign 4\n"
    "kiln_font_file: .incbin \"" KILN_FONT
    "\"\n"
    ".popsection");
extern "C" __attribute__((visibility("hidden"))) const uint8_t kiln_font_file[];

namespace kiln::media {
namespace {

stbtt_fontinfo embedded_font() {
  stbtt_fontinfo font{};
  KILN_ASSERT(stbtt_InitFont(&font, kiln_font_file, 0) != 0);
  return font;
}

std::vector<int> code_points(std::string_view text) {
  constexpr size_t longest = 200;
  std::vector<int> codes;
  while (!text.empty() && codes.size() < longest)
    codes.push_back(static_cast<int>(take_code_point(text).value_or('?')));
  return codes;
}

void cover(Lettering& line, int x, int y, uint8_t amount) {
  if (x < 0 || x >= line.width || y < 0 || y >= line.height) return;
  uint8_t& pixel = line.coverage[static_cast<size_t>(y) * line.width + x];
  pixel = std::max(pixel, amount);
}

}  // namespace

Lettering letter(std::string_view text, int height) {
  static const stbtt_fontinfo font = embedded_font();
  const std::vector<int> codes = code_points(text);
  const float scale = stbtt_ScaleForPixelHeight(&font, static_cast<float>(height));
  const auto scaled = [&](int units) { return static_cast<int>(std::lround(static_cast<float>(units) * scale)); };
  std::vector<int> starts{0};
  for (const int code : codes) {
    int advance = 0;
    stbtt_GetCodepointHMetrics(&font, code, &advance, nullptr);
    starts.push_back(starts.back() + scaled(advance));
  }
  int ascent = 0;
  stbtt_GetFontVMetrics(&font, &ascent, nullptr, nullptr);

  Lettering line{starts.back(), height, std::vector<uint8_t>(static_cast<size_t>(starts.back()) * height)};
  for (size_t index = 0; index < codes.size(); ++index) {
    int columns = 0, rows = 0, left = 0, top = 0;
    uint8_t* glyph = stbtt_GetCodepointBitmap(&font, scale, scale, codes[index], &columns, &rows, &left, &top);
    for (int at = 0; glyph != nullptr && at < columns * rows; ++at) {
      cover(line, starts[index] + left + at % columns, scaled(ascent) + top + at / columns, glyph[at]);
    }
    stbtt_FreeBitmap(glyph, nullptr);
  }
  return line;
}

}  // namespace kiln::media
