#include <algorithm>

#include "base/limits.h"
#include "ops/import/bounded/rules.h"
#include "ops/import/sequences.h"
#include "ops/import/window.h"
#include "ops/support.h"

namespace kiln::importing::bounded {
namespace {

/// Further than any axis reaches, and far from overflow.
constexpr int64_t beyond_any_axis = int64_t{1} << 40;

/// The varying sizes, with the product of the fixed ones ahead of, between and behind them.
Sizes skeleton_of(const Sizes& sizes) {
  Sizes skeleton{1};
  for (const Size& size : sizes) {
    if (size.known()) skeleton.back() = skeleton.back() * size;
    if (!size.known()) skeleton.insert(skeleton.end(), {size, 1});
  }
  return skeleton;
}

Term reshaped_to(Term x, const Sizes& sizes, Bounds& bounds) {
  limits::require(std::ssize(sizes), limits::rank, "axes in a tensor");
  if (skeleton_of(sizes_of(x)) == skeleton_of(sizes)) return bounds.sized(x.reshape(bound_of(sizes)), sizes);
  bounds.require(is_equal(product(sizes_of(x)), product(sizes)), "the new shape has another number of elements");
  return bounds.unpacked(packed(x), sizes);
}

/// The size that Reshape's -1 stands for.
Size size_left(Sizes all, Sizes others) {
  std::erase_if(others, [&](const Size& size) {
    const auto same = std::ranges::find(all, size);
    if (same == all.end()) return false;
    all.erase(same);
    return true;
  });
  return product(all) / product(others);
}

Terms reshape_rule(const Site& site) {
  const Term x = site.node.input();
  const Sizes given = sizes_of(x);
  Sizes sizes = site.list("shape", 1);
  const bool zero_copies = !site.node.flag("allowzero");
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 0 && zero_copies && axis < given.size()) sizes[axis] = given[axis];
    if (sizes[axis] != -1 && sizes[axis].least() < 0) fail("the new shape depends on the data");
  }
  if (const auto open = std::ranges::find(sizes, -1); open != sizes.end()) {
    *open = 1;
    *open = size_left(given, sizes);
  }
  return {reshaped_to(x, sizes, site.bounds)};
}

Terms flatten_rule(const Site& site) {
  const Term x = site.node.input();
  const int axis = site.node.integer("axis", 1) == x.rank() ? x.rank() : site.node.axis(x, 1);
  return {reshaped_to(x, {product(sizes_of(x), 0, axis), product(sizes_of(x), axis)}, site.bounds)};
}

Term without_axes(Term x, std::vector<int> axes, Bounds& bounds) {
  Sizes sizes = sizes_of(x);
  for (const int axis : axes) sizes[axis] = 1;
  x = bounds.conformed(x, sizes);
  std::ranges::sort(axes, std::greater());
  for (const int axis : axes) sizes.erase(sizes.begin() + axis);
  return bounds.sized(x.reshape(bound_of(sizes)), sizes);
}

Terms squeeze_rule(const Site& site) {
  const Term x = site.node.input();
  const Shape axes = site.node.optional_list("axes", 1).value_or(Shape());
  if (axes.empty()) fail("the rank of its result depends on the data");
  return {without_axes(x, checked_axes(axes, x.rank()), site.bounds)};
}

Term with_axis(Term x, int axis, Bounds& bounds) {
  Sizes sizes = sizes_of(x);
  sizes.insert(sizes.begin() + axis, 1);
  return bounds.sized(x.unsqueeze(axis), sizes);
}

Terms unsqueeze_rule(const Site& site) {
  Term x = site.node.input();
  std::vector<int> axes = checked_axes(site.node.list("axes", 1), site.plain()[0].rank());
  std::ranges::sort(axes);
  for (const int axis : axes) x = with_axis(x, axis, site.bounds);
  return {x};
}

Terms transpose_rule(const Site& site) {
  const Term result = site.plain()[0];
  const Sizes given = sizes_of(site.node.input());
  Sizes sizes(given.rbegin(), given.rend());
  if (const std::optional<Shape> order = site.node.integers("perm")) {
    std::ranges::transform(checked_axes(*order, result.rank()), sizes.begin(), [&](int axis) { return given[axis]; });
  }
  return {site.bounds.sized(result, sizes)};
}

Sizes counts_from(const Site& site, std::string_view name) {
  Sizes counts = site.list(name, 1);
  for (const Size& count : counts) site.bounds.require(1 - is_below(count, 0), "a size is negative");
  return counts;
}

Terms expand_rule(const Site& site) {
  Bounds& bounds = site.bounds;
  const Sizes sizes = bounds.broadcast(sizes_of(site.node.input()), counts_from(site, "shape"));
  return {bounds.sized(bounds.stretched(site.node.input(), sizes).expand(bound_of(sizes)), sizes)};
}

Terms tile_rule(const Site& site) {
  Term x = site.node.input();
  const Sizes repeats = counts_from(site, "repeats");
  if (std::ssize(repeats) != x.rank()) fail("the repeats do not suit the shape");
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    Sizes sizes = sizes_of(x), spread = sizes;
    spread.insert(spread.begin() + axis, repeats[axis]);
    sizes[axis] = sizes[axis] * repeats[axis];
    x = site.bounds.sized(x.unsqueeze(axis).expand(bound_of(spread)), spread);
    x = sizes_of(x)[axis + 1] == 1 ? without_axes(x, {axis + 1}, site.bounds) : reshaped_to(x, sizes, site.bounds);
  }
  return {x};
}

/// Takes `places` along `axis`. Those out of range are in the result's padding.
Term taken_at(Term x, int axis, Term places) {
  if (x.size(axis) == 0) return x;
  return x.gather(axis, minimum(maximum(places, places.like(0)), places.like(static_cast<double>(x.size(axis) - 1))));
}

Term concatenated(Terms parts, int axis, Bounds& bounds) {
  Graph& graph = parts[0].graph();
  Sizes sizes = sizes_of(parts[0]), ends;
  for (Term& part : parts) {
    require_axis(part.tensor_type(), axis);
    sizes[axis] = sizes_of(part)[axis];
    part = bounds.conformed(part, sizes);
    ends.push_back(ends.empty() ? sizes[axis] : ends.back() + sizes[axis]);
  }
  sizes[axis] = ends.back();
  const Term in_turn = positions(graph, bound_of(sizes)[axis]);
  Term places = in_turn;
  for (size_t i = 0; i + 1 < parts.size(); ++i) {
    const Size gap = parts[i].size(axis) - sizes_of(parts[i])[axis];
    if (gap != 0) places = places + either(ends[i].covers(graph, in_turn.count()), places.like(0), gap.term(graph));
  }
  const Term whole = concat(parts, axis);
  return bounds.sized(places.id() == in_turn.id() ? whole : taken_at(whole, axis, places), sizes);
}

Terms concat_rule(const Site& site) {
  Terms parts = site.node.inputs();
  // PyTorch lets an empty vector join tensors of any shape.
  std::erase_if(parts, [](Term part) { return part.shape() == Shape{0}; });
  if (parts.empty()) return site.plain();
  return {concatenated(parts, site.node.axis(parts[0], 1), site.bounds)};
}

Terms concat_sequence_rule(const Site& site) {
  Terms parts = items_to_join(site.node);
  const bool stacks = site.node.flag("new_axis");
  const int axis = checked_axis(site.node.integer("axis"), parts[0].rank() + (stacks ? 1 : 0));
  for (Term& part : parts) {
    if (stacks && axis <= part.rank()) part = with_axis(part, axis, site.bounds);
  }
  return {concatenated(parts, axis, site.bounds)};
}

Term part_of(Term x, int axis, const Size& start, const Size& size, int64_t step, Bounds& bounds) {
  Sizes sizes = sizes_of(x);
  sizes[axis] = size;
  const int64_t count = bound_of(sizes)[axis], first = start.known().value_or(-1), last = first + (count - 1) * step;
  if (std::min(first, last) >= 0 && std::max(first, last) < x.size(axis)) {
    return bounds.sized(x.slice(axis, {first, count, step}), sizes);
  }
  const Term places = positions(x.graph(), count) * static_cast<double>(step) + start.term(x.graph());
  return bounds.sized(taken_at(x, axis, places), sizes);
}

Term sliced_along(Term x, int axis, const Size& start, const Size& end, int64_t step, Bounds& bounds) {
  if (step == 0) fail("a step is 0");
  const Size size = sizes_of(x)[axis];
  const auto place = [&](const Size& given) {
    const Size position = clamped(given, -beyond_any_axis, beyond_any_axis);
    return chosen(is_below(position, 0), position + size, position);
  };
  step = std::clamp(step, -x.size(axis) - 1, x.size(axis) + 1);
  const Size first = step > 0 ? larger(place(start), 0) : clamped(place(start), 0, size - 1);
  const Size span = step > 0 ? smaller(place(end), size) - first : first - larger(place(end), -1);
  const Size count = (clamped(span, 0, x.size(axis)) + (std::abs(step) - 1)) / std::abs(step);
  return part_of(x, axis, first, count, step, bounds);
}

Terms slice_rule(const Site& site) {
  Term x = site.node.input();
  const Sizes starts = site.list("starts", 1), ends = site.list("ends", 2);
  const std::optional<Shape> given = site.node.optional_list("axes", 3);
  const std::vector<int> axes =
      given ? checked_axes(*given, x.rank()) : axes_between(0, std::min<int>(std::ssize(starts), x.rank()));
  const Shape steps = site.node.optional_list("steps", 4).value_or(Shape(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    fail("the starts, ends, axes and steps differ in number");
  }
  for (size_t i = 0; i < axes.size(); ++i) x = sliced_along(x, axes[i], starts[i], ends[i], steps[i], site.bounds);
  return {x};
}

Terms split_by(Term x, int axis, const Sizes& sizes, Bounds& bounds) {
  Terms parts;
  Size start = 0;
  for (const Size& size : sizes) {
    bounds.require(1 - is_below(size, 0), "a part's size is negative");
    parts.push_back(part_of(x, axis, start, clamped(size, 0, x.size(axis)), 1, bounds));
    start = start + size;
  }
  bounds.require(is_equal(start, sizes_of(x)[axis]), "the parts do not add up to the axis");
  return parts;
}

Terms split_rule(const Site& site) {
  const Term x = site.node.input();
  const int axis = site.node.axis(x, 0), count = site.node.output_count();
  site.node.ignore({"num_outputs"});
  Sizes sizes = site.optional_list("split", 1).value_or(Sizes());
  if (sizes.empty()) {
    const Size whole = sizes_of(x)[axis], share = (whole + (count - 1)) / count;
    for (int i = 0; i < count; ++i) sizes.push_back(clamped(whole - share * i, 0, share));
  }
  if (std::ssize(sizes) != count) fail("the sizes and the outputs differ in number");
  return split_by(x, axis, sizes, site.bounds);
}

Terms split_to_sequence_rule(const Site& site) {
  OnnxNode& node = site.node;
  const Term x = node.input(), given = node.optional_input(1);
  const int axis = node.axis(x, 0);
  const bool is_listed = given && given.rank() > 0;
  if (!is_listed && !sizes_of(x)[axis].known()) fail("the sequence's length depends on the data");
  const Sizes sizes = is_listed ? site.list("split", 1) : as_sizes(equal_parts(x.size(axis), node.integer_input(1, 1)));
  Terms parts = split_by(x, axis, sizes, site.bounds);
  const bool drops_axis = !node.flag("keepdims", true) && !given;
  for (Term& part : parts) {
    if (drops_axis) part = without_axes(part, {axis}, site.bounds);
  }
  return {sequence_of(node, parts)};
}

Term padded_along(Term x, int axis, const Size& before, const Size& after, Term fill, Bounds& bounds) {
  if (before == 0 && after == 0) return x;
  if (before.known()) require_extents({*before.known()}, -limits::window_extent, "pads");
  Sizes sizes = sizes_of(x);
  const Size end = before + sizes[axis];
  sizes[axis] = end + after;
  bounds.require(1 - is_below(sizes[axis], 0), "the pads crop more than the whole of an axis");
  const int64_t count = bound_of(sizes)[axis];
  const auto below = [&](const Size& size) { return size.covers(x.graph(), count).along_axis(axis, x.rank()); };
  if (const std::optional<int64_t> ahead = before.known()) {
    x = x.padded(axis, *ahead, count - x.size(axis) - *ahead, fill);
  } else {
    x = either(below(before), fill, taken_at(x, axis, positions(x.graph(), count) - before.term(x.graph())));
  }
  return bounds.sized(either(below(end), x, fill), sizes);
}

Terms pad_rule(const Site& site) {
  OnnxNode& node = site.node;
  Term x = node.input();
  if (node.text("mode", "constant") != "constant") fail("only constant padding takes sizes that depend on the data");
  const Sizes pads = site.list("pads", 1);
  const std::optional<Shape> listed = node.optional_list("axes", 3);
  const std::vector<int> axes = listed ? checked_axes(*listed, x.rank()) : axes_between(0, x.rank());
  if (pads.size() != 2 * axes.size()) fail("expected {} pads, got {}", 2 * axes.size(), pads.size());
  const Term given = node.optional_input(2);
  const Term fill = given && given.count() > 0 ? given.reshape({}).cast(x.type()) : x.like(node.real("value", 0));
  for (size_t i = 0; i < axes.size(); ++i)
    x = padded_along(x, axes[i], pads[i], pads[i + axes.size()], fill, site.bounds);
  return {x};
}

}  // namespace

std::span<const Rule> movement_rules() {
  static constexpr Rule rules[] = {
      {"Concat", concat_rule},
      {"ConcatFromSequence", concat_sequence_rule},
      {"Expand", expand_rule},
      {"Flatten", flatten_rule},
      {"Pad", pad_rule},
      {"Reshape", reshape_rule},
      {"Slice", slice_rule},
      {"Split", split_rule},
      {"SplitToSequence", split_to_sequence_rule},
      {"Squeeze", squeeze_rule},
      {"Tile", tile_rule},
      {"Transpose", transpose_rule},
      {"Unsqueeze", unsqueeze_rule},
  };
  return rules;
}

}  // namespace kiln::importing::bounded
