#include "base/mask.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace kiln {
namespace {

// A count is a signed number in groups of five bits, the lowest first, each in one printable character. From the fourth
// on it is the difference from the count before last.
constexpr int group_bits = 5, group_mask = 0x1f, sign_bit = 0x10, more_bit = 0x20, first_character = '0';
constexpr size_t first_difference = 3;

}  // namespace

Mask mask_from_edges(std::vector<uint32_t> edges, int width, int height) {
  const uint32_t total = static_cast<uint32_t>(width) * static_cast<uint32_t>(height);
  if (std::ranges::adjacent_find(edges) != edges.end()) {
    size_t kept = 0;
    for (const uint32_t edge : edges) {
      if (kept > 0 && edges[kept - 1] == edge) {
        --kept;
      } else {
        edges[kept++] = edge;
      }
    }
    edges.resize(kept);
  }
  if (edges.empty() || edges.back() != total) edges.push_back(total);
  std::adjacent_difference(edges.begin(), edges.end(), edges.begin());
  return {width, height, std::move(edges)};
}

int64_t pixel_count(const Mask& mask) {
  int64_t total = 0;
  for (size_t run = 1; run < mask.counts.size(); run += 2) total += mask.counts[run];
  return total;
}

std::string encode_counts(const std::vector<uint32_t>& counts) {
  std::string text;
  for (size_t i = 0; i < counts.size(); ++i) {
    int64_t rest = int64_t{counts[i]} - (i >= first_difference ? counts[i - 2] : 0);
    for (bool has_more = true; has_more;) {
      const auto group = static_cast<int>(rest & group_mask);
      rest >>= group_bits;
      has_more = rest != ((group & sign_bit) != 0 ? -1 : 0);
      text += static_cast<char>(first_character + group + (has_more ? more_bit : 0));
    }
  }
  return text;
}

std::vector<uint32_t> decode_counts(std::string_view text) {
  constexpr int most_bits = 40;
  std::vector<uint32_t> counts;
  int64_t value = 0;
  int bits = 0;
  for (const char character : text) {
    const int group = character - first_character;
    if (group < 0 || group >= 2 * more_bit || bits >= most_bits) fail("it is not COCO's run-length code");
    value |= int64_t{group & group_mask} << bits;
    bits += group_bits;
    if ((group & more_bit) != 0) continue;
    if ((group & sign_bit) != 0) value -= int64_t{1} << bits;
    if (counts.size() >= first_difference) value += counts[counts.size() - 2];
    if (value < 0 || value > UINT32_MAX) fail("it has a run of {} pixels", value);
    counts.push_back(static_cast<uint32_t>(value));
    value = bits = 0;
  }
  if (bits > 0) fail("its run-length code is cut short");
  return counts;
}

}  // namespace kiln
