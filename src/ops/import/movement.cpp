#include "base/limits.h"
#include "ops/import/table.h"
#include "ops/import/window.h"
#include "ops/support.h"

namespace kiln::importing {
namespace {

/// Refuses a list too long to be one number for each axis.
Shape per_axis(Shape list) {
  limits::require(std::ssize(list), limits::rank, "axes in a tensor");
  return list;
}

std::vector<int> axes_or_first(const std::optional<Shape>& axes, size_t count, Term x) {
  if (axes) return checked_axes(*axes, x.rank());
  return axes_between(0, static_cast<int>(std::min<size_t>(count, x.rank())));
}

Terms reshape(OnnxNode& node) {
  const Term x = node.input();
  const Shape asked = per_axis(node.list("shape", 1));
  const bool zero_copies = !node.flag("allowzero");
  const auto refuse = [&] { fail("cannot reshape {} to {}", to_string(x.shape()), list_text(asked)); };
  Shape shape = asked;
  int inferred = -1;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0 && zero_copies) shape[axis] = x.size(axis);
    if (shape[axis] >= 0) continue;
    if (shape[axis] != -1 || inferred >= 0) refuse();
    inferred = axis;
    shape[axis] = 1;
  }
  if (inferred >= 0 && element_count(shape) > 0) {
    shape[inferred] = x.count() / element_count(shape);
  } else if (inferred >= 0) {
    // With no elements to go by, the sizes that are not zero settle it.
    const auto nonzero = [](Shape sizes) { return std::erase(sizes, 0), element_count(sizes); };
    shape[inferred] = nonzero(x.shape()) / nonzero(shape);
  }
  if (element_count(shape) != x.count()) refuse();
  return {x.reshape(shape)};
}

Terms flatten(OnnxNode& node) {
  const Term x = node.input();
  const int axis = node.integer("axis", 1) == x.rank() ? x.rank() : node.axis(x, 1);
  return {x.reshape({count_between(x.shape(), 0, axis), count_between(x.shape(), axis, x.rank())})};
}

Terms squeeze(OnnxNode& node) {
  const Term x = node.input();
  const Shape axes = node.optional_list("axes", 1).value_or(Shape());
  Shape shape = x.shape();
  for (const int axis : checked_axes(axes, x.rank())) {
    if (shape[axis] != 1) fail("axis {} of {} is not of size 1", axis, to_string(x.shape()));
    shape[axis] = -1;
  }
  std::erase(shape, axes.empty() ? 1 : -1);
  return {x.reshape(shape)};
}

Terms unsqueeze(OnnxNode& node) {
  const Term x = node.input();
  const Shape given = per_axis(node.list("axes", 1));
  std::vector<int> axes = checked_axes(given, x.rank() + static_cast<int>(given.size()));
  std::sort(axes.begin(), axes.end());
  Shape shape = x.shape();
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return {x.reshape(shape)};
}

Terms transpose(OnnxNode& node) {
  const Term x = node.input();
  if (const std::optional<Shape> order = node.integers("perm")) return {x.transpose(checked_axes(*order, x.rank()))};
  const std::vector<int> axes = axes_between(0, x.rank());
  return {x.transpose({axes.rbegin(), axes.rend()})};
}

Terms expand(OnnxNode& node) {
  return {node.input().expand(broadcast_shapes(node.input().shape(), per_axis(node.list("shape", 1))))};
}

Terms tile(OnnxNode& node) {
  const Term x = node.input();
  const Shape repeats = node.list("repeats", 1);
  if (std::ssize(repeats) != x.rank())
    fail("{} repeats do not suit the shape {}", repeats.size(), to_string(x.shape()));
  Shape spread;
  Shape repeated;
  Shape result;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] != 1) {
      spread.push_back(1);
      repeated.push_back(repeats[axis]);
    }
    spread.push_back(x.size(axis));
    repeated.push_back(x.size(axis));
    result.push_back(element_count({repeats[axis], x.size(axis)}));
  }
  return {x.reshape(spread).expand(repeated).reshape(result)};
}

Terms concatenate(OnnxNode& node) {
  Terms parts = node.inputs();
  // PyTorch lets an empty vector join tensors of any shape.
  const auto is_empty = [](Term part) { return part.count() == 0; };
  if (!std::all_of(parts.begin(), parts.end(), is_empty)) std::erase_if(parts, is_empty);
  return {concat(parts, node.axis(parts[0], 1))};
}

Terms split(OnnxNode& node) {
  const Term x = node.input();
  const int axis = node.axis(x, 0);
  const int count = node.output_count();
  if (count == 0 || node.integer("num_outputs", count) != count) fail("num_outputs is not the number of outputs");
  Shape sizes = node.optional_list("split", 1).value_or(Shape());
  if (sizes.empty()) {
    const int64_t share = ceil_div(x.size(axis), count);
    for (int i = 0; i < count; ++i) sizes.push_back(std::clamp<int64_t>(x.size(axis) - i * share, 0, share));
  }
  Terms parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > x.size(axis) - start || std::ssize(sizes) != count) break;
    parts.push_back(x.slice(axis, {start, size}));
    start += size;
  }
  if (std::ssize(parts) != count || start != x.size(axis)) {
    fail("cannot split axis {} of {} into {} parts of {}", axis, to_string(x.shape()), count, list_text(sizes));
  }
  return parts;
}

build::Range clamped_range(int64_t start, int64_t end, int64_t step, int64_t size) {
  if (step == 0) fail("a step is 0");
  if (size == 0) return {};
  step = std::clamp(step, -size, size);
  const auto place = [&](int64_t position, int64_t low, int64_t high) {
    return std::clamp(position < 0 ? position + size : position, low, high);
  };
  start = place(start, 0, step > 0 ? size : size - 1);
  const int64_t span = step > 0 ? place(end, 0, size) - start : start - place(end, -1, size - 1);
  return {start, ceil_div(std::max<int64_t>(span, 0), std::abs(step)), step};
}

Terms slice(OnnxNode& node) {
  const Term x = node.input();
  const Shape starts = node.list("starts", 1);
  const Shape ends = node.list("ends", 2);
  const std::vector<int> axes = axes_or_first(node.optional_list("axes", 3), starts.size(), x);
  const Shape steps = node.optional_list("steps", 4).value_or(Shape(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    fail("the starts, ends, axes and steps differ in number");
  }
  Slice part{Shape(x.rank(), 0), Shape(x.rank(), 1), x.shape()};
  for (size_t i = 0; i < axes.size(); ++i) {
    const build::Range range = clamped_range(starts[i], ends[i], steps[i], x.size(axes[i]));
    part.starts[axes[i]] = range.start;
    part.steps[axes[i]] = range.step;
    part.sizes[axes[i]] = range.size;
  }
  return {{node.graph(), build::slice(node.graph(), x.id(), part)}};
}

enum class PadMode { constant, reflect, edge, wrap };

/// Pads with the axis's own elements.
Term extended(Term x, int axis, int64_t before, int64_t after, PadMode mode) {
  const int64_t size = x.size(axis);
  if (before == 0 && after == 0) return x;
  if (size == 0) fail("an empty axis has no elements to pad with");
  const Term place = positions(x.graph(), before + size + after) - static_cast<double>(before);
  const Term last = place.like(static_cast<double>(size - 1));
  if (mode == PadMode::edge || size == 1) return x.gather(axis, minimum(maximum(place, place.like(0)), last));
  if (mode == PadMode::wrap) return x.gather(axis, combine(ScalarOp::mod, place, last + 1));
  return x.gather(axis, last - (combine(ScalarOp::mod, place, last * 2) - last).map(ScalarOp::abs));
}

Terms pad(OnnxNode& node) {
  Term x = node.input();
  const auto mode = static_cast<PadMode>(node.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  const Shape pads = node.list(node.has("paddings") ? "paddings" : "pads", 1);
  const std::vector<int> axes = axes_or_first(node.optional_list("axes", 3), x.rank(), x);
  if (pads.size() != 2 * axes.size()) fail("expected {} pads, got {}", 2 * axes.size(), pads.size());
  require_extents(pads, -limits::window_extent, "pads");
  const Term given = node.optional_input(2);
  const Term fill = given && given.count() > 0 ? given.reshape({}).cast(x.type()) : x.like(node.real("value", 0));
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t before = pads[i];
    const int64_t after = pads[i + axes.size()];
    if (mode == PadMode::constant) {
      x = x.padded(axes[i], before, after, fill);
    } else {
      x = x.padded(axes[i], std::min<int64_t>(before, 0), std::min<int64_t>(after, 0), fill);
      x = extended(x, axes[i], std::max<int64_t>(before, 0), std::max<int64_t>(after, 0), mode);
    }
  }
  return {x};
}

Terms center_crop_pad(OnnxNode& node) {
  Term x = node.input();
  const Shape sizes = node.list("shape", 1);
  const std::vector<int> axes = axes_or_first(node.integers("axes"), x.rank(), x);
  if (sizes.size() != axes.size()) fail("expected {} sizes, got {}", axes.size(), sizes.size());
  require_extents(sizes, 0, "sizes");
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = sizes[i] - x.size(axes[i]);
    x = x.padded(axes[i], growth / 2, growth - growth / 2, x.like(0));
  }
  return {x};
}

struct Blocks {
  int64_t batch, channels, height, width, side;
  bool channel_first;  ///< whether a block's elements lie side by side among the channels

  explicit Blocks(OnnxNode& node)
      : batch(node.input().size(0)),
        channels(node.input().size(1)),
        height(node.input().size(2)),
        width(node.input().size(3)),
        side(node.integer("blocksize")),
        channel_first(node.choice("mode", {"DCR", "CRD"}) == 1) {
    require_extents({side}, 1, "block size");
  }
};

Terms depth_to_space(OnnxNode& node) {
  const auto [batch, channels, height, width, side, channel_first] = Blocks(node);
  const int64_t depth = channels / (side * side);
  const Term x = node.input();
  const Term moved = channel_first ? x.reshape({batch, depth, side, side, height, width}).transpose({0, 1, 4, 2, 5, 3})
                                   : x.reshape({batch, side, side, depth, height, width}).transpose({0, 3, 4, 1, 5, 2});
  return {moved.reshape({batch, depth, height * side, width * side})};
}

Terms space_to_depth(OnnxNode& node) {
  const auto [batch, channels, height, width, side, channel_first] = Blocks(node);
  const Term blocks = node.input().reshape({batch, channels, height / side, side, width / side, side});
  const Term moved = channel_first ? blocks.transpose({0, 1, 3, 5, 2, 4}) : blocks.transpose({0, 3, 5, 1, 2, 4});
  return {moved.reshape({batch, channels * side * side, height / side, width / side})};
}

}  // namespace

OperatorFamily movement_operators() {
  static constexpr Operator operators[] = {
      {"CenterCropPad", center_crop_pad, needs(1)},
      {"Concat", concatenate},
      {"DepthToSpace", depth_to_space},
      {"Expand", expand, needs(1)},
      {"Flatten", flatten},
      {"Pad", pad, needs(1, 3)},
      {"Reshape", reshape, needs(1)},
      {"Slice", slice, needs(1, 2, 3, 4)},
      {"SpaceToDepth", space_to_depth},
      {"Split", split, needs(1)},
      {"Squeeze", squeeze, needs(1)},
      {"Tile", tile, needs(1)},
      {"Transpose", transpose},
      {"Unsqueeze", unsqueeze, needs(1)},
  };
  return {"Movement", operators};
}

}  // namespace kiln::importing
