#include "ops/import/resize.h"

#include <cmath>

#include "base/limits.h"
#include "ops/cubic.h"
#include "ops/import/window.h"
#include "ops/resample.h"
#include "ops/support.h"

namespace kiln::importing {
namespace {

enum class Interpolation { nearest, linear, cubic };
enum class Transform { half_pixel, symmetric, pytorch_half_pixel, align_corners, asymmetric, tf_half_pixel, crop };
enum class Rounding { prefer_floor, prefer_ceil, floor, ceil, toward_input };

struct ResizeFilter {
  Interpolation mode = Interpolation::nearest;
  Transform transform = Transform::asymmetric;
  Rounding rounding = Rounding::toward_input;
  double cubic_coefficient = default_cubic_coefficient;
  bool exclude_outside = false;
  bool antialias = false;
};

/// Scales and coordinates are floats, as in the exporters: which pixel is nearest can depend on their rounding.
struct ResizedAxis {
  int index = 0;
  int64_t from = 0, to = 0;
  float scale = 1;
  float crop_start = 0, crop_end = 1;
};

bool has_first_form(OnnxNode& node) {
  constexpr int64_t first_opset_with_transforms = 11;
  return node.op_type() == "Upsample" || (node.opset() < first_opset_with_transforms && node.input_count() <= 2);
}

ResizeFilter read_filter(OnnxNode& node) {
  const int mode = node.choice("mode", {"nearest", "linear", "cubic", "bilinear"});
  ResizeFilter filter{mode > static_cast<int>(Interpolation::cubic) ? Interpolation::linear
                                                                    : static_cast<Interpolation>(mode)};
  if (has_first_form(node)) return filter;
  filter.transform = static_cast<Transform>(node.choice(
      "coordinate_transformation_mode", {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                         "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
  filter.rounding =
      static_cast<Rounding>(node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  filter.cubic_coefficient = node.real("cubic_coeff_a", default_cubic_coefficient);
  filter.exclude_outside = node.flag("exclude_outside");
  filter.antialias = node.flag("antialias");
  return filter;
}

template <class T>
std::vector<T> listed(OnnxNode& node, int index) {
  return node.optional_input(index) ? to_vector<T>(node.value(index)) : std::vector<T>();
}

int64_t scaled_size(float size) {
  if (!(size >= 0 && size <= limits::window_extent)) fail("a scale gives an axis the size {}", size);
  return static_cast<int64_t>(size);
}

void keep_aspect_ratio(OnnxNode& node, std::vector<ResizedAxis>& axes) {
  const int policy = node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == 0 || axes.empty()) return;
  const auto [least, most] = std::minmax_element(
      axes.begin(), axes.end(), [](const ResizedAxis& a, const ResizedAxis& b) { return a.scale < b.scale; });
  const float scale = policy == 1 ? least->scale : most->scale;
  for (ResizedAxis& axis : axes) {
    axis.scale = scale;
    axis.to = scaled_size(std::round(scale * static_cast<float>(axis.from)));
  }
}

std::vector<ResizedAxis> read_axes(OnnxNode& node, const ResizeFilter& filter) {
  const Term x = node.input();
  const std::optional<Shape> chosen = node.integers("axes");
  const std::vector<int> indices = chosen ? checked_axes(*chosen, x.rank()) : axes_between(0, x.rank());
  const size_t count = indices.size();
  const auto scales = node.has("scales") ? node.reals("scales") : listed<float>(node, has_first_form(node) ? 1 : 2);
  const Shape sizes = listed<int64_t>(node, 3);
  if ((sizes.empty() ? scales.size() : sizes.size()) != count) fail("expected {} scales or sizes", count);
  require_extents(sizes, 0, "sizes");
  const auto crop = filter.transform == Transform::crop ? listed<float>(node, 1) : std::vector<float>();
  if (!crop.empty() && crop.size() != 2 * count) fail("expected {} numbers in the region of interest", 2 * count);

  std::vector<ResizedAxis> axes;
  for (size_t i = 0; i < count; ++i) {
    ResizedAxis& axis = axes.emplace_back(ResizedAxis{indices[i], x.size(indices[i])});
    const auto from = static_cast<float>(axis.from);
    if (!crop.empty()) std::tie(axis.crop_start, axis.crop_end) = std::pair(crop[i], crop[i + count]);
    axis.scale = sizes.empty() ? scales[i] : static_cast<float>(sizes[i]) / from;
    axis.to = sizes.empty() ? (axis.scale == 1 ? axis.from : scaled_size(axis.scale * from)) : sizes[i];
  }
  if (!sizes.empty()) keep_aspect_ratio(node, axes);
  std::sort(axes.begin(), axes.end(), [](const ResizedAxis& a, const ResizedAxis& b) { return a.index < b.index; });
  return axes;
}

float source_coordinate(Transform transform, const ResizedAxis& axis, int64_t position) {
  const auto x = static_cast<float>(position);
  const auto from = static_cast<float>(axis.from);
  const auto to = static_cast<float>(axis.to);
  const float centred = (x + 0.5F) / axis.scale - 0.5F;
  // clang-format off
  switch (transform) {
    case Transform::half_pixel: return centred;
    case Transform::symmetric: return from / 2 * (1 - to / (axis.scale * from)) + centred;
    case Transform::pytorch_half_pixel: return axis.to > 1 ? centred : 0;
    case Transform::align_corners: return axis.to > 1 ? x * (from - 1) / (to - 1) : 0;
    case Transform::asymmetric: return x / axis.scale;
    case Transform::tf_half_pixel: return (x + 0.5F) / axis.scale;
    case Transform::crop: break;
  }
  // clang-format on
  if (axis.to == 1) return (axis.crop_start + axis.crop_end) / 2 * (from - 1);
  return axis.crop_start * (from - 1) + x * (axis.crop_end - axis.crop_start) * (from - 1) / (to - 1);
}

double nearest_position(Rounding rounding, const ResizedAxis& axis, double coordinate) {
  constexpr double half = 0.5 + 1e-6;  // a tie stays one when its scale has been rounded
  if (rounding == Rounding::prefer_floor) return std::ceil(coordinate - half);
  if (rounding == Rounding::prefer_ceil) return std::floor(coordinate + half);
  const bool up = rounding == Rounding::ceil || (rounding == Rounding::toward_input && axis.scale < 1);
  return up ? std::ceil(coordinate) : std::floor(coordinate);
}

AxisTaps taps_for(const ResizeFilter& filter, const ResizedAxis& axis) {
  if (axis.from == 0 && axis.to > 0) fail("an empty axis cannot be resized");
  require_extents({axis.from}, 0, "sizes");
  const bool nearest = filter.mode == Interpolation::nearest;
  const double widening = filter.antialias && axis.to > 0 ? std::max(1.0 / axis.scale, 1.0) : 1;
  const auto radius = static_cast<int64_t>(std::ceil((filter.mode == Interpolation::cubic ? 2 : 1) * widening));
  const Shape shape{axis.to, nearest ? 1 : 2 * radius};
  require_table_size(shape);
  AxisTaps table{axis.index, Tensor(DataType::int32, shape), Tensor(DataType::float32, shape)};
  const auto last = static_cast<double>(axis.from - 1);
  for (int64_t position = 0; position < axis.to; ++position) {
    const double centre = source_coordinate(filter.transform, axis, position);
    if (!std::isfinite(centre)) fail("the scales or the region of interest are not finite");
    const double first = nearest ? nearest_position(filter.rounding, axis, centre)
                                 : std::floor(centre) - static_cast<double>(radius - 1);
    const std::span<float> weights = mutable_elements<float>(table.weights).subspan(position * shape[1], shape[1]);
    double total = 0;
    for (int64_t tap = 0; tap < shape[1]; ++tap) {
      const double source = first + static_cast<double>(tap);
      const double distance = std::abs(source - centre) / widening;
      double weight = filter.mode == Interpolation::cubic ? cubic_weight(distance, filter.cubic_coefficient)
                                                          : std::max(1 - distance, 0.0);
      if (filter.exclude_outside && (source < 0 || source > last)) weight = 0;
      total += weights[tap] = nearest ? 1 : static_cast<float>(weight);
      table.indices.data<int32_t>()[position * shape[1] + tap] = static_cast<int32_t>(std::clamp(source, 0.0, last));
    }
    for (float& weight : weights) weight = total == 0 ? 0 : static_cast<float>(weight / total);
  }
  return table;
}

/// Puts `fill` where a crop reaches outside the input.
Term extrapolated(Term y, const ResizedAxis& axis, float fill) {
  Tensor inside(DataType::boolean, {axis.to});
  for (int64_t position = 0; position < axis.to; ++position) {
    const float source = source_coordinate(Transform::crop, axis, position);
    inside.data<bool>()[position] = source >= 0 && source <= static_cast<float>(axis.from - 1);
  }
  return either(constant(y.graph(), inside).along_axis(axis.index, y.rank()), y, y.like(fill));
}

}  // namespace

Terms resize(OnnxNode& node) {
  const Term x = node.input();
  const ResizeFilter filter = read_filter(node);
  const float fill = node.real("extrapolation_value", 0);
  std::vector<ResizedAxis> axes = read_axes(node, filter);
  const auto keeps_size = [](const ResizedAxis& axis) {
    return axis.from == axis.to && axis.crop_start == 0 && axis.crop_end == 1;
  };
  // As in PyTorch and ONNX Runtime, scales that change no size change nothing.
  if (std::all_of(axes.begin(), axes.end(), keeps_size)) return {x};
  std::erase_if(axes, [&](const ResizedAxis& axis) { return keeps_size(axis) && (axis.scale == 1 || axis.to == 0); });
  Resample op;
  for (const ResizedAxis& axis : axes) op.axes.push_back(taps_for(filter, axis));
  const bool blends_integers = filter.mode != Interpolation::nearest && !is_float(x.type());
  Term y = blends_integers ? x.cast(DataType::float32).apply(op).map(ScalarOp::round).cast(x.type()) : x.apply(op);
  if (filter.transform == Transform::crop) {
    for (const ResizedAxis& axis : axes) y = extrapolated(y, axis, fill);
  }
  return {y};
}

}  // namespace kiln::importing
