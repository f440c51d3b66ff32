#include "cuda/tactics/packed_weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/tensor.h"

namespace kiln::cuda {
namespace {

/// The filter, among a warp's, whose sums a column of its product holds.
int filter_of_column(int column, int warp_filters) {
  const int span = column / 32 * 32, lane_channels = std::min(warp_filters - span, 32) / 4;
  return span + column % 8 / 2 * lane_channels + column % 32 / 8 * 2 + column % 2;
}

/// The code of a number that E4M3 holds. Float8 would round it first, which takes many times as long.
struct ExactE4m3 {
  uint8_t bits;

  explicit ExactE4m3(float level) {
    constexpr uint32_t bias_difference = (127 - 7) << 3;
    const float size = std::abs(level);
    const uint32_t code =
        size < 0x1p-6F ? static_cast<uint32_t>(size * 0x1p9F) : (std::bit_cast<uint32_t>(size) >> 20) - bias_difference;
    bits = static_cast<uint8_t>(level < 0 ? code | 0x80U : code);
  }
};

template <class Operand, class Weight>
Blob pack_weights(const Tensor& weights, const WeightLayout& layout, int64_t bytes) {
  const auto& [operand, filters, tile_filters, warp_filters, rows, centred] = layout;
  const int64_t filter_size = weights.count() / weights.shape()[0];
  std::vector<Weight> means(weights.shape()[0]);
  for (size_t filter = 0; centred && filter < means.size(); ++filter) {
    const Weight* from = weights.data<Weight>() + filter * filter_size;
    means[filter] = static_cast<Weight>(std::reduce(from, from + filter_size, 0.0) / static_cast<double>(filter_size));
  }
  std::string packed(bytes, 0);
  size_t block = 0;
  for (size_t first = 0; first < filters.size(); first += tile_filters) {
    for (const WeightRow& row : rows) {
      const size_t row_bytes = row.sources.size() * sizeof(Operand), mask = row.swizzled ? row_bytes / 16 - 1 : 0;
      for (int column = 0; column < tile_filters; ++column) {
        const int within = column % warp_filters;
        const int64_t filter = filters[first + column - within + filter_of_column(within, warp_filters)];
        if (filter < 0) continue;
        const Weight* from = weights.data<Weight>() + filter * filter_size;
        for (size_t i = 0; i < row.sources.size(); ++i) {
          if (row.sources[i] < 0) continue;
          const size_t offset = column * row_bytes + i * sizeof(Operand);
          const auto value = static_cast<Operand>(from[row.sources[i]] - means[filter]);
          std::memcpy(&packed[block + (offset ^ (offset >> 7 & mask) << 4)], &value, sizeof value);
        }
      }
      block += tile_filters * row_bytes;
    }
  }
  return Blob::from(std::move(packed));
}

}  // namespace

Constant packed_weights(const Tensor& weights, const Digest& digest, WeightLayout layout) {
  ByteWriter key;
  key.put_string(
      fmt::format("{} {} {} {}", digest.hex(), name_of(layout.operand), layout.tile_filters, layout.warp_filters));
  key.put_list(layout.filters);
  if (layout.centred) key.put_string("centred");
  int64_t bytes = 0;
  for (const WeightRow& row : layout.rows) {
    key.put_list(row.sources);
    key.put(row.swizzled);
    bytes += static_cast<int64_t>(row.sources.size() * layout.filters.size() * size_of(layout.operand));
  }
  const auto pack = layout.operand == DataType::int8   ? pack_weights<int8_t, int8_t>
                    : is_float8(layout.operand)        ? pack_weights<ExactE4m3, float>
                    : weights.type() == DataType::int8 ? pack_weights<Half, int8_t>
                                                       : pack_weights<Half, float>;
  return {digest_of(key.take()), bytes, [=, layout = std::move(layout)] { return pack(weights, layout, bytes); }, true};
}

}  // namespace kiln::cuda
