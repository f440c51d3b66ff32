// The operators where a size starts to depend on the data, and those that read sizes.
#include <limits>

#include "ops/detection_nms.h"
#include "ops/import/bounded/rules.h"
#include "ops/import/boxes.h"
#include "ops/support.h"

namespace kiln::importing::bounded {
namespace {

/// The position along `axis` of each of the flat `places` in `shape`.
Term coordinates_of(Term places, const Shape& shape, int axis) {
  if (shape[axis] == 1) return constant(places.graph(), Tensor(DataType::int64, places.shape()));
  Term position = places / static_cast<double>(count_between(shape, axis + 1, std::ssize(shape)));
  if (count_between(shape, 0, axis) > 1) {
    position = combine(ScalarOp::mod, position, position.like(static_cast<double>(shape[axis])));
  }
  return position.cast(DataType::int64);
}

Term true_places(Term x, Bounds& bounds) {
  const Term flags = x.cast(DataType::boolean);
  return bounds.non_zero(masked(flags, flags.like(0)).flat());
}

Terms non_zero_rule(const Site& site) {
  const Term x = site.node.input();
  if (x.rank() == 0 || x.count() == 0) fail("it takes a scalar, or an empty tensor");
  const Term places = true_places(x, site.bounds);
  Terms rows;
  for (int axis = 0; axis < x.rank(); ++axis) {
    site.bounds.note_indices(rows.emplace_back(coordinates_of(places, x.shape(), axis)), sizes_of(x)[axis]);
  }
  return {site.bounds.sized(stack(rows, 0), {x.rank(), sizes_of(places)[0]})};
}

Terms compress_rule(const Site& site) {
  Bounds& bounds = site.bounds;
  Term x = site.node.input();
  const Term condition = site.node.input(1);
  if (condition.rank() != 1 || condition.count() == 0) fail("its condition is empty, or no vector");
  if (!site.node.has("axis")) x = bounds.unpacked(packed(x), {product(sizes_of(x))});
  const int axis = site.node.axis(x, 0);
  const Term places = true_places(condition, bounds);
  bounds.note_indices(places, sizes_of(condition)[0]);
  Sizes sizes = sizes_of(x);
  const Term kept = x.gather(axis, bounds.safe_indices(places, sizes[axis]));
  sizes[axis] = sizes_of(places)[0];
  return {bounds.sized(kept, sizes)};
}

/// [batch, classes, boxes], with minus infinity for all that is no candidate.
Term candidate_scores(OnnxNode& node, DetectionNms& op) {
  Term scores = node.input(1).cast(DataType::float32);
  const Term nothing = scores.like(op.score_threshold), threshold = node.optional_input(4);
  const Term real = masked(scores, nothing);
  if (!threshold || threshold.constant()) {
    op.score_threshold = static_cast<float>(node.real_input(4, op.score_threshold));
    return real;
  }
  return either(less_than(threshold.reshape({}).cast(DataType::float32), scores), real, nothing);
}

/// Each class of each picture is a picture to DetectionNms.
Terms nms_rule(const Site& site) {
  OnnxNode& node = site.node;
  Bounds& bounds = site.bounds;
  site.require_fixed_from(2);
  const Shape table = node.input(1).shape();
  if (table.size() != 3 || element_count(table) == 0) fail("it has no scores");
  const Sizes sizes = sizes_of(node.input(1));
  Term boxes = bounds.conformed(node.input(0), {sizes[0], sizes[2], 4}).cast(DataType::float32);
  if (node.flag("center_point_box")) boxes = corners_from(Halves(boxes).first, Halves(boxes).second);
  const int64_t lists = table[0] * table[1], length = table[2];
  const Size wanted = node.optional_input(2) ? clamped(site.number(2), 0, length) : 0;
  if (wanted == 0) return {constant(node.graph(), Tensor(DataType::int64, {0, 3}))};
  const int64_t rows = bounds.nms_rows(bound_of({wanted})[0]);
  bound_of({lists, length, 4});

  DetectionNms op{.max_detections = rows,
                  .max_candidates = length,
                  .score_threshold = -std::numeric_limits<float>::infinity(),
                  .inclusive = false};
  Terms operands{candidate_scores(node, op).reshape({lists, length, 1})};
  op.reads_threshold = node.optional_input(3) && !node.input(3).constant();
  if (op.reads_threshold) operands.push_back(node.input(3).reshape({}).cast(DataType::float32));
  if (!op.reads_threshold) op.iou_threshold = static_cast<float>(node.real_input(3, 0));
  boxes = boxes.unsqueeze(1).expand(joined(table, {4})).reshape({lists, length, 1, 4});
  const Terms found = boxes.apply_multi(op, operands);
  Term counts = found[DetectionNms::count], kept = found[DetectionNms::rows].flat();
  bounds.note_nms(found[DetectionNms::rows]);
  if (!wanted.known()) counts = minimum(counts, wanted.term(node.graph()));

  Size total = Size::atom(std::to_string(counts.id()), counts.flat().at(0, 0), 0, static_cast<double>(rows));
  Term places = positions(node.graph(), rows);
  if (lists > 1) {
    places = bounds.non_zero(less_than(places.cast(counts.type()), counts).flat());
    total = sizes_of(places)[0];
    kept = kept.gather(0, places);
  }
  bounds.note_indices(kept, sizes[2]);
  const Shape grid = with_size(table, 2, rows);
  const Terms columns{coordinates_of(places, grid, 0), coordinates_of(places, grid, 1), kept.cast(DataType::int64)};
  return {bounds.sized(stack(columns, 1), {total, 3})};
}

Terms range_rule(const Site& site) {
  const DataType type = site.node.input().type();
  if (is_float(type)) fail("a range of floats depends on the data");
  const Size start = site.number(0), span = site.number(1) - start;
  const int64_t step = site.node.integer_input(2);
  if (step == 0) fail("the range has no end");
  const Size stride = larger(step, 0 - Size(step));
  const Size count = (larger(step > 0 ? span : 0 - span, 0) + stride - 1) / stride;
  Graph& graph = site.node.graph();
  const Term values = (positions(graph, bound_of({count})[0]) * Size(step).term(graph) + start.term(graph)).cast(type);
  return {site.bounds.sized(values, {count})};
}

Terms filled_rule(const Site& site) {
  OnnxNode& node = site.node;
  const Sizes sizes = site.list("shape", 0);
  for (const Size& size : sizes)
    site.bounds.require(1 - is_below(size, 0), "a result passes the size that it is padded to");
  const Term fill = constant(node.graph(), node.has("value") ? node.tensor("value") : Tensor(DataType::float32, {}));
  return {site.bounds.sized(fill.reshape({}).expand(bound_of(sizes)), sizes)};
}

Terms shape_rule(const Site& site) {
  const Sizes sizes = sizes_of(site.node.input());
  const int64_t rank = std::ssize(sizes), count = site.plain()[0].count(), given = site.node.integer("start", 0);
  const auto start = sizes.begin() + std::clamp<int64_t>(given < 0 ? given + rank : given, 0, rank);
  return {site.bounds.tensors().make({start, start + count}, {count})};
}

Terms size_rule(const Site& site) { return {site.bounds.tensors().make({product(sizes_of(site.node.input()))}, {})}; }

}  // namespace

std::span<const Rule> source_rules() {
  static constexpr Rule rules[] = {
      {"Compress", compress_rule},
      {"ConstantOfShape", filled_rule},
      {"NonMaxSuppression", nms_rule},
      {"NonZero", non_zero_rule},
      {"Range", range_rule},
      {"Shape", shape_rule},
      {"Size", size_rule},
  };
  return rules;
}

}  // namespace kiln::importing::bounded
