#include "ops/roi_align.h"

#include <cmath>
#include <limits>

#include "ops/indexing.h"
#include "ops/support.h"

namespace kiln {
namespace {

constexpr int64_t most_samples = 4096;

struct CellTap {
  int64_t position = 0;
  float weight = 0;
};

/// The two taps of each sample in each cell, along one axis of a region.
std::vector<std::vector<CellTap>> cell_taps(const RoiAlign& op, float start, float end, int64_t cells, int64_t size) {
  const float shift = op.half_pixel ? 0.5F : 0;
  start = start * op.scale - shift;
  const float extent = end * op.scale - shift - start;
  const float cell_size = (op.half_pixel || op.clamps ? extent : std::max(extent, 1.0F)) / static_cast<float>(cells);
  const float samples =
      op.samples > 0 ? static_cast<float>(op.samples) : std::max(std::ceil(cell_size), op.clamps ? 1.0F : 0.0F);
  if (!std::isfinite(cell_size) || samples > most_samples) fail("a region is too large, or not finite");
  const auto last = static_cast<float>(size - 1);
  std::vector<std::vector<CellTap>> taps(cells);
  for (int64_t cell = 0; cell < cells; ++cell) {
    for (int sample = 0; static_cast<float>(sample) < samples; ++sample) {
      const float place = start + static_cast<float>(cell) * cell_size +
                          (static_cast<float>(sample) + op.sample_offset) * cell_size / samples;
      const float share = !op.clamps && (place < -1 || place > last + 1) ? 0 : 1;
      const float inside = std::clamp(place, 0.0F, last);
      const int64_t low = std::min(static_cast<int64_t>(inside), size - 1);
      const float fraction = inside - static_cast<float>(low);
      taps[cell].push_back({low, share * (1 - fraction)});
      taps[cell].push_back({std::min(low + 1, size - 1), share * fraction});
    }
  }
  return taps;
}

float pool_cell(const RoiAlign& op, const float* plane, int64_t width, const std::vector<CellTap>& rows,
                const std::vector<CellTap>& columns) {
  if (rows.empty() || columns.empty()) return 0;
  float sum = 0;
  float largest = std::numeric_limits<float>::lowest();
  for (size_t y = 0; y < rows.size(); y += 2) {
    for (size_t x = 0; x < columns.size(); x += 2) {
      float sample = 0;
      for (int tap = 0; tap < 4; ++tap) {
        const CellTap &row = rows[y + tap / 2], &column = columns[x + tap % 2];
        const float term = row.weight * column.weight * plane[row.position * width + column.position];
        sample += term;
        if (!op.compares_samples) largest = std::max(largest, term);
      }
      sum += sample;
      if (op.compares_samples) largest = std::max(largest, sample);
    }
  }
  return op.takes_maximum ? largest : 4 * sum / static_cast<float>(rows.size() * columns.size());
}

}  // namespace

std::string RoiAlign::describe() const {
  return fmt::format("{} {}x{} samples {} at {} scale {}{}{}{}", takes_maximum ? "max" : "mean", height, width, samples,
                     sample_offset, scale, half_pixel ? " half_pixel" : "", compares_samples ? " of samples" : "",
                     clamps ? " clamps" : "");
}

std::vector<TensorType> RoiAlign::infer(TensorTypes inputs) const {
  require_input_count(inputs, 3);
  require_type(inputs[0], DataType::float32);
  require_type(inputs[1], DataType::float32);
  require_indices(inputs[2]);
  if (inputs[0].rank() != 4 || inputs[0].count() == 0) fail("expected pictures, got {}", to_string(inputs[0]));
  require_shape(inputs[1], {inputs[2].count(), 4}, "regions");
  return {{DataType::float32, {inputs[2].count(), inputs[0].shape[1], height, width}}};
}

void RoiAlign::eval(Tensors inputs, std::span<Tensor> outputs) const {
  const Shape& shape = inputs[0].shape();
  const auto* region = inputs[1].data<float>();
  auto* result = outputs[0].data<float>();
  for (const int64_t picture : to_vector<int64_t>(inputs[2])) {
    const auto rows = cell_taps(*this, region[1], region[3], height, shape[2]);
    const auto columns = cell_taps(*this, region[0], region[2], width, shape[3]);
    const int64_t first_plane = checked_index(picture, shape[0]) * shape[1];
    for (int64_t index = first_plane; index < first_plane + shape[1]; ++index) {
      const float* plane = inputs[0].data<float>() + index * shape[2] * shape[3];
      for (const std::vector<CellTap>& row : rows) {
        for (const std::vector<CellTap>& column : columns) *result++ = pool_cell(*this, plane, shape[3], row, column);
      }
    }
    region += 4;
  }
}

}  // namespace kiln
