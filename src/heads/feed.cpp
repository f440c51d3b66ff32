#include "heads/feed.h"

#include <algorithm>
#include <cmath>

#include "ops/heads/letterbox.h"

namespace kiln::heads {
namespace {

/// A very long picture's resized length still fits an int.
constexpr double most_resized = 1 << 30;

int side_of(double size) { return static_cast<int>(std::clamp(size, 1.0, most_resized)); }

/// As Pillow's users size a picture: the side that decides is exact, and the other is rounded down.
Size scaled_down(Size frame, double scale) {
  constexpr double rounding = 1e-6;
  return {side_of(frame.width * scale + rounding), side_of(frame.height * scale + rounding)};
}

Size within_range(Size size, const ModelInputs& inputs) {
  return {std::clamp(size.width, inputs.min_size.width, inputs.max_size.width),
          std::clamp(size.height, inputs.min_size.height, inputs.max_size.height)};
}

Size short_side_canvas(const HeadSpec& spec, Size frame) {
  const ModelInputs& inputs = spec.inputs;
  const double side = spec.traits.resize_to.value_or(std::min(inputs.size.width, inputs.size.height));
  const double scale = std::min({side / std::min(frame.width, frame.height), 1.0 * inputs.max_size.width / frame.width,
                                 1.0 * inputs.max_size.height / frame.height});
  Size size = scaled_down(frame, scale);
  int& shorter = frame.width < frame.height ? size.width : size.height;
  shorter = side_of(std::nearbyint(std::min(frame.width, frame.height) * scale));
  return within_range({size.width / spec.stride * spec.stride, size.height / spec.stride * spec.stride}, inputs);
}

Tensor input_levels(const HeadSpec& spec) {
  const int channels = spec.inputs.channels;
  const auto for_channel = [&](const std::vector<double>& values, int channel) {
    if (values.size() > 1 && std::ssize(values) != channels) {
      fail("the mean or the scale has {} values, for an input of {} channel", values.size(), channels);
    }
    return values[values.size() == 1 ? 0 : channel];
  };
  std::vector<double> levels;
  for (int channel = 0; channel < channels; ++channel) {
    const double mean = for_channel(spec.traits.mean, channel), scale = for_channel(spec.traits.scale, channel);
    for (int level = 0; level < Letterbox::level_count; ++level) levels.push_back((level - mean) * scale);
  }
  return converted(make_tensor({channels, Letterbox::level_count}, levels), spec.inputs.type);
}

}  // namespace

std::pair<double, double> Placement::canvas_in_frame(bool rounded) const {
  const double width = 1.0 * canvas.width * frame.width / resized.width;
  const double height = 1.0 * canvas.height * frame.height / resized.height;
  return rounded ? std::pair(std::max(std::round(width), 1.0), std::max(std::round(height), 1.0))
                 : std::pair(width, height);
}

Placement place(const HeadSpec& spec, Size frame) {
  const ResizeMode mode = spec.traits.resize.value();
  const Size usual = spec.inputs.size;
  if (mode == ResizeMode::stretch) return {frame, usual, usual};
  if (mode == ResizeMode::short_side) {
    const Size canvas = short_side_canvas(spec, frame);
    return {frame, canvas, canvas};
  }
  const double across = 1.0 * usual.width / frame.width, down = 1.0 * usual.height / frame.height;
  const auto zoom = [&](int side) { return 1.0 * spec.traits.resize_to.value_or(side) / side; };
  if (mode == ResizeMode::center_crop) {
    const Size resized = scaled_down(frame, std::max(across, down) * zoom(std::min(usual.width, usual.height)));
    const auto offset = [](int spare) { return static_cast<int>(std::lrint(spare / 2.0)); };
    return {frame, usual, resized, offset(usual.width - resized.width), offset(usual.height - resized.height)};
  }

  const double scale = std::min(across, down) * zoom(std::max(usual.width, usual.height));
  Placement placed{
      frame, usual, {side_of(std::nearbyint(frame.width * scale)), side_of(std::nearbyint(frame.height * scale))}};
  if (mode == ResizeMode::letterbox_stride) {
    const auto padded = [&](int side, int least) {
      return static_cast<int>(round_up(std::max(side, least), spec.stride));
    };
    const Size least = spec.inputs.min_size;
    placed.canvas = within_range(
        {padded(placed.resized.width, least.width), padded(placed.resized.height, least.height)}, spec.inputs);
  }
  if (mode != ResizeMode::letterbox_top_left) {
    placed.left = (placed.canvas.width - placed.resized.width) / 2;
    placed.top = (placed.canvas.height - placed.resized.height) / 2;
  }
  return placed;
}

Graph letterbox_graph(const HeadSpec& spec, int batch, Size canvas) {
  const Letterbox letterbox{.width = canvas.width,
                            .height = canvas.height,
                            .channels_last = spec.inputs.channels_last,
                            .gives_bgr = spec.traits.color == ColorOrder::bgr,
                            .pad_level = spec.traits.pad_value.value(),
                            .interpolation = spec.traits.interpolation.value()};
  Graph graph;
  graph.set_sources({"letterbox"});
  const ValueId frames = graph.add_input("frames", placed_frames_type(batch));
  graph.add_output("pictures", graph.add(letterbox, {frames, graph.add_constant(input_levels(spec))}));
  return graph;
}

Tensor further_input(const ModelInputs& inputs, size_t index, const Shape& shape,
                     std::span<const Placement> placements) {
  const InputRole role = inputs.roles[index];
  const DataType type = inputs.ports[index].type;
  if (role == InputRole::picture || role == InputRole::unknown) return {type, shape};
  if (role == InputRole::pixel_mask)
    return converted(make_tensor(shape, std::vector<uint8_t>(element_count(shape), 1)), type);
  std::vector<double> values;
  for (int64_t picture = 0; picture < shape[0]; ++picture) {
    const Size canvas = placements.front().canvas;
    const Placement placed = picture < std::ssize(placements) ? placements[picture] : Placement{canvas, canvas, canvas};
    auto [first, second] = placed.canvas_in_frame(true);
    if (role == InputRole::input_size) std::tie(first, second) = std::pair(canvas.height, canvas.width);
    if (role == InputRole::scale_factor) {
      first = 1.0 * placed.resized.height / placed.frame.height;
      second = 1.0 * placed.resized.width / placed.frame.width;
    }
    values.insert(values.end(), {first, second});
  }
  return converted(make_tensor(shape, values), type);
}

}  // namespace kiln::heads
