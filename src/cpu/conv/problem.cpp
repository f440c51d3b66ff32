#include "cpu/conv/problem.h"

#include <cmath>
#include <utility>

namespace kiln::cpu {
namespace {

/// By a sample.
WeightKind kind_of(const Tensor& weights) {
  if (weights.type() != DataType::float32) return WeightKind::whole;
  constexpr int64_t samples = 128, prime = 1'000'003;
  int64_t whole = 0;
  for (int64_t i = 0; i < samples; ++i) {
    const float weight = weights.data<float>()[i * prime % weights.count()];
    whole += weight == std::trunc(weight) ? 1 : 0;
  }
  return whole == samples ? WeightKind::whole : whole >= samples / 3 ? WeightKind::picking : WeightKind::learned;
}

}  // namespace

Slide slide_for(const ConvProblem& problem, const Machine& machine) {
  if (!problem.is_depthwise() || problem.filters != problem.groups || problem.channels != problem.groups ||
      problem.channel_pitch != 1 || problem.x.dilation != 1) {
    return nullptr;
  }
  if (problem.type == DataType::float32) return machine.kernels().slide(problem.x.kernel, problem.x.stride);
  if (problem.type != DataType::bfloat16 || machine.isa.bfloat16 == nullptr) return nullptr;
  return machine.isa.bfloat16->slide(problem.x.kernel, problem.x.stride);
}

ConvProblem::ConvProblem(const Plan& plan, const ConvStep& conv)
    : type(plan.type(conv.input)),
      batch(conv.input.shape[0]),
      batch_pitch(conv.input.strides[0]),
      channels(conv.input.shape[3]),
      channel_pitch(channels == 1 ? 1 : conv.input.strides[3]),
      filters(conv.weights.shape()[0]),
      groups(conv.groups),
      allows_bfloat16(type == DataType::bfloat16 && conv.operand == DataType::bfloat16 && channel_pitch == 1),
      allows_halves(type == DataType::float32 && conv.operand == DataType::float16),
      weight_kind(kind_of(conv.weights)) {
  const Window& window = conv.window;
  const auto along = [&](int axis) {
    const int64_t size = conv.input.shape[axis + 1];
    return ConvAxis{.input = size,
                    .output = window.output_size(axis, size),
                    .kernel = window.kernel[axis],
                    .stride = window.strides[axis],
                    .dilation = window.dilations[axis],
                    .pad = window.pads_begin[axis],
                    .pitch = conv.input.strides[axis + 1]};
  };
  y = along(0);
  x = along(1);
}

ConvProblem ConvProblem::with_joined_axes() const {
  ConvProblem joined = *this;
  if (!y.is_pointwise() || !x.is_pointwise()) return joined;
  const auto join = [&row = joined.x](int64_t& size, int64_t pitch) {
    if (row.input == 1) row.pitch = pitch;
    if (size > 1 && pitch != row.pitch * row.input) return false;
    row.output = row.input *= std::exchange(size, 1);
    return true;
  };
  if (join(joined.y.input, y.pitch)) join(joined.batch, batch_pitch);
  joined.y.output = joined.y.input;
  return joined;
}

std::string ConvProblem::family() const {
  return fmt::format("{} {}>{}/{} {}x{} by {}x{} over {}x{}{}{} kind {}", name_of(type), channels, filters, groups,
                     y.kernel, x.kernel, y.stride, x.stride, y.dilation, x.dilation,
                     channel_pitch == 1 ? "" : " planar", allows_bfloat16 || allows_halves ? " rounded" : "",
                     static_cast<int>(weight_kind));
}

/// Takes as few tiles as can be, all of one size. Bytes past a tap's end meet weights of 0. Floats there might be NaN,
/// so each pixel is padded with zeros until the tiles come out even.
void WeightLayout::shape_tiles(const ConvProblem& problem) {
  operand = problem.type;
  element_bytes = static_cast<int64_t>(size_of(operand));
  joins_row = problem.x.dilation == 1;
  if (joins_row) taps = problem.y.kernel;
  const int64_t pixels = joins_row ? problem.x.kernel : 1;
  if (problem.is_int8()) {
    const Split tiles(ceil_div(pixels * problem.channels, step_bytes), tile_side);
    tile_steps = tiles.size;
    steps = tiles.parts * tiles.size;
    return;
  }
  const int64_t least = ceil_div(problem.channels * element_bytes, step_bytes);
  for (int64_t count = ceil_div(pixels * least, tile_side);; ++count) {
    for (int64_t padded = least; pixels * padded <= count * tile_side; ++padded) {
      if (pixels * padded % count != 0) continue;
      steps = pixels * padded;
      tile_steps = steps / count;
      pixel_elements = padded * step_bytes / element_bytes;
      return;
    }
  }
}

void WeightLayout::shape_taps(const ConvProblem& problem, const Choice& choice, const Machine& machine) {
  if (problem.is_int8()) operand = DataType::int8;
  if (choice.form != Choice::direct) {
    taps = int64_t{winograd_forms[choice.form].weights()} * winograd_forms[choice.form].weights();
    if (problem.is_int8()) element_bytes = sizeof(int16_t);
    steps = ceil_div(problem.channels * element_bytes, step_bytes);
  } else if (problem.is_depthwise()) {
    operand = DataType::float32;
    joined_groups = problem.groups;
    planes = problem.channels / problem.groups;
    taps *= planes;
  } else {
    joined_groups = std::max<int64_t>(machine.lanes() / (problem.filters / problem.groups), 1);
    while (problem.groups % joined_groups != 0) --joined_groups;
    joins_row = problem.groups == 1 && problem.x.dilation == 1;
    if (joins_row && problem.channel_pitch != 1 && !problem.is_int8()) planes = problem.channels;
    if (joins_row) taps = planes * problem.y.kernel;
    if (problem.is_int8()) element_bytes = machine.isa.int8->form == Int8Form::words ? 2 : 1;
    // Half a step would take in a neighbour, which might be NaN.
    if (problem.allows_bfloat16 && machine.isa.bfloat16 != nullptr && pixel_elements % 2 == 0 &&
        choice.products == Products::plain) {
      operand = DataType::bfloat16;
      element_bytes = static_cast<int64_t>(size_of(operand));
    }
    const int64_t run = pixel_elements / planes * (joins_row ? problem.x.kernel : joined_groups);
    steps = ceil_div(run * element_bytes, step_bytes);
  }
}

WeightLayout::WeightLayout(const ConvProblem& problem, const Choice& choice, const Machine& machine)
    : taps(problem.y.kernel * problem.x.kernel), pixel_elements(problem.channels / problem.groups) {
  const bool has_tiles = choice.products == Products::tiles;
  has_tiles ? shape_tiles(problem) : shape_taps(problem, choice, machine);
  depth = steps;
  if (choice.products == Products::paired) steps += paired_extra_steps;
  if (choice.products == Products::dots) steps = depth / machine.lanes() * problem.filters;

  const int64_t lanes = has_tiles ? tile_side : machine.lanes();
  const int64_t group_filters = problem.filters / problem.groups;
  const int64_t filters = group_filters * joined_groups;
  const int64_t count = ceil_div(filters, lanes);
  const Split vectors = choice.products == Products::halves ? Split::exactly(count, choice.vectors)
                                                            : Split(count, has_tiles ? 2 : choice.vectors);
  for (int64_t group = 0, column = 0; group < problem.groups; group += joined_groups) {
    for (int64_t part = 0; part < vectors.parts; ++part, column += panels.back().width) {
      const int64_t first = vectors.first(part) * lanes;
      const int64_t width = vectors.count(part) * lanes;
      panels.push_back({.first = group * group_filters + first,
                        .count = std::min(width, filters - first),
                        .width = width,
                        .column = column,
                        .channel = problem.is_depthwise() ? first : problem.channels / problem.groups * group});
    }
  }
}

std::vector<float> WeightLayout::by_column(const Tensor& values) const {
  std::vector<float> result(columns());
  for (const Panel& panel : panels) std::copy_n(values.data<float>() + panel.first, panel.count, &result[panel.column]);
  return result;
}

}  // namespace kiln::cpu
