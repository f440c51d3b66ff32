#include "ops/heads/masks.h"

#include <cmath>

#include "ops/heads/letterbox.h"

namespace kiln {
namespace {

/// The pixels of a frame that a mask may have along one axis, and where they lie in the map. As in mask_edges.cuh.
struct MaskAxis {
  int begin = 0, end = 0;
  float step = 1, origin = 0, last = 0;

  /// `low` and `high` are in the input's pixels.
  MaskAxis(const PlacedAxis& axis, int input_size, int64_t map_size, float low, float high)
      : last(static_cast<float>(map_size - 1)) {
    const auto pixel_at = [&](float position) {
      const float inside = std::clamp(position, 0.F, static_cast<float>(input_size)) - static_cast<float>(axis.offset);
      return std::clamp(static_cast<int>(std::ceil(inside * static_cast<float>(axis.step))), 0, axis.size);
    };
    begin = pixel_at(low);
    end = pixel_at(high);
    const float cells = static_cast<float>(map_size) / static_cast<float>(input_size);
    step = cells / static_cast<float>(axis.step);
    origin = static_cast<float>(axis.offset) * cells + step / 2 - 0.5F;
  }

  float position(int pixel) const { return std::clamp(origin + static_cast<float>(pixel) * step, 0.F, last); }
  int first_cell() const { return static_cast<int>(position(begin)); }
  int cell_count() const { return static_cast<int>(std::ceil(position(end - 1))) - first_cell() + 1; }
  int first_pixel_from(float cell) const {
    return static_cast<int>(
        std::clamp(std::ceil((cell - origin) / step), static_cast<float>(begin), static_cast<float>(end)));
  }
};

/// The object's map less the level, over the cells that the axes reach, row by row.
std::vector<float> map_of(const Masks& op, Operands inputs, int64_t picture, int64_t row, const MaskAxis& across,
                          const MaskAxis& down) {
  const Operand& maps = inputs[Masks::maps];
  const int64_t width = across.cell_count(), height = down.cell_count();
  std::vector<float> cells(width * height, -op.level);
  const auto add = [&](int64_t map, float weight) {
    for (int64_t y = 0; y < height; ++y) {
      const float* values = &maps.at(picture, map, down.first_cell() + y, across.first_cell());
      for (int64_t x = 0; x < width; ++x) cells[y * width + x] += weight * values[x * maps.strides[3]];
    }
  };
  if (inputs.size() <= Masks::coefficients) {
    add(row, 1);
  } else {
    for (int64_t map = 0; map < maps.shape[1]; ++map) add(map, inputs[Masks::coefficients].at(picture, row, map));
  }
  return cells;
}

/// Calls `visit` with each y at which column `x` enters or leaves the mask.
template <class Visit>
void trace_column(const std::vector<float>& cells, const MaskAxis& across, const MaskAxis& down, int x, Visit visit) {
  const int width = across.cell_count(), height = down.cell_count(), top = down.first_cell();
  const float position = across.position(x) - static_cast<float>(across.first_cell());
  const int left = static_cast<int>(position), right = std::min(left + 1, width - 1);
  const float share = position - static_cast<float>(left);
  int pending = -1;
  const auto cross = [&](int y) {  // two crossings between the same pixels are none
    if (pending >= 0 && pending != y) visit(pending);
    pending = pending == y ? -1 : y;
  };
  float above = 0;
  for (int row = 0; row < height; ++row) {
    const float* line = &cells[static_cast<size_t>(row) * width];
    const float value = line[left] + share * (line[right] - line[left]);
    if ((value > 0) != (above > 0)) {
      const float part = above / (above - value);
      cross(row == 0 ? down.begin : down.first_pixel_from(static_cast<float>(top + row - 1) + (part >= 0 ? part : 0)));
    }
    above = value;
  }
  if (above > 0) cross(down.end);
  if (pending >= 0) visit(pending);
}

}  // namespace

std::string Masks::describe() const {
  return fmt::format("input {}x{} above {} capacity {}", input_width, input_height, level, capacity);
}

std::vector<TensorType> Masks::infer(TensorTypes inputs) const {
  const Shape &kept = inputs[rows].shape, &map = inputs[maps].shape;
  KILN_ASSERT(inputs[frames] == placed_frames_type(kept[0]) && map.size() == 4 && map[0] == kept[0]);
  KILN_ASSERT(inputs.size() <= coefficients || inputs[coefficients].shape.at(2) == map[1]);
  return {{DataType::int32, {kept[0], kept[1], ceil_div(map[3], strip_cells), 2}},
          {DataType::uint32, {kept[0], capacity}}};
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
int64_t Masks::task_count(Operands inputs) const { return inputs[frames].shape[0]; }

void Masks::run(Operands inputs, Operands outputs, int64_t task) const {
  const PlacedFrame frame = placed_frame_at(inputs[frames], task);
  const Operand &spans = outputs[0], &edges = outputs[1];
  int32_t used = 0;
  for (int64_t object = 0; object < inputs[count].at<int32_t>(task); ++object) {
    std::array<float, 4> box{0, 0, static_cast<float>(input_width), static_cast<float>(input_height)};
    for (int i = 0; i < 4 && inputs.size() > coefficients; ++i) {
      if (const float side = inputs[boxes].at(task, object, i); !std::isnan(side)) box[i] = side;
    }
    const MaskAxis across(frame.across, input_width, inputs[maps].shape[3], box[0], box[2]);
    const MaskAxis down(frame.down, input_height, inputs[maps].shape[2], box[1], box[3]);
    const int32_t start = used;
    if (across.begin < across.end && down.begin < down.end) {
      const std::vector<float> cells =
          map_of(*this, inputs, task, inputs[rows].at<int32_t>(task, object), across, down);
      for (int x = across.begin; x < across.end; ++x) {
        trace_column(cells, across, down, x, [&](int y) {
          if (used < capacity) edges.at<uint32_t>(task, used) = static_cast<uint32_t>(x) * frame.down.size + y;
          ++used;
        });
      }
    }
    for (int64_t strip = 0; strip < spans.shape[2]; ++strip) {
      spans.at<int32_t>(task, object, strip, 0) = start;
      spans.at<int32_t>(task, object, strip, 1) = strip == 0 ? used - start : 0;
    }
  }
}

void Masks::eval(Tensors inputs, std::span<Tensor> outputs) const { run_every_task(*this, inputs, outputs); }

}  // namespace kiln
