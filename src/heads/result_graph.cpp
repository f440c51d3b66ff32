#include "heads/result_graph.h"

#include <numeric>

#include "heads/grids.h"
#include "ops/build.h"
#include "ops/cumulative.h"
#include "ops/detection_nms.h"
#include "ops/heads/decode.h"
#include "ops/heads/kept_rows.h"
#include "ops/heads/letterbox.h"
#include "ops/heads/masks.h"

namespace kiln::heads {
namespace {

class ResultBuilder {
 public:
  ResultBuilder(const HeadSpec& spec, const DetectorOptions& options, const ResultShapes& shapes)
      : spec_(spec), options_(options), shapes_(shapes), batch_(shapes.batch), tables_(shapes.outputs.size(), -1) {
    graph_.set_sources({"results"});
    for (const TensorType& type : shapes.outputs) outputs_.push_back(graph_.add_input("output", type));
    frames_ = graph_.add_input("frames", placed_frames_type(batch_));
  }

  Graph run() && {
    const std::vector<ValueId> kept = suppress(decode());
    std::vector<ValueId> parts = kept;
    if (spec_.task() == Task::pose) parts.push_back(columns(spec_.extras));
    for (const ValueId id : graph_.add_multi(KeptRows(), parts)) graph_.add_output("rows", id);
    if (spec_.task() == Task::segment) add_masks(kept);
    return std::move(graph_);
  }

 private:
  ValueId as_floats(int output) {
    if (tables_[output] < 0) tables_[output] = build::cast(graph_, outputs_[output], DataType::float32);
    return tables_[output];
  }

  /// [B, N, count].
  ValueId columns(const Columns& wanted) {
    Shape shape = shapes_.outputs[wanted.output].shape;
    if (spec_.is_flat) shape.insert(shape.begin(), 1);
    if (shape.size() < 2 || (!spec_.is_flat && shape[0] != batch_)) {
      fail("an output has the shape {}, for a batch of {}", to_string(shape), batch_);
    }
    const int64_t rest = element_count({shape.begin() + 2, shape.end()});
    ValueId table = build::reshape(graph_, as_floats(wanted.output), {shape[0], shape[1], rest});
    if (wanted.transposed) table = build::transpose(graph_, table, {0, 2, 1});
    table = build::slice(graph_, table, 2, {wanted.first, wanted.count});
    return build::expand(graph_, table, {batch_, graph_.shape(table)[1], wanted.count});
  }

  /// [B, N].
  ValueId column(const Columns& wanted) { return build::squeeze(graph_, columns(wanted), 2); }

  /// 0, 1, 2 and so on along the only axis of `shape` that is longer than 1.
  ValueId counting(const Shape& shape) {
    std::vector<float> numbers(element_count(shape));
    std::iota(numbers.begin(), numbers.end(), 0.F);
    return graph_.add_constant(make_tensor(shape, numbers));
  }

  /// Drops the rows that are padding, or another picture's.
  ValueId own_rows_only(ValueId scores) {
    const auto keep_if = [&](ScalarOp test, ValueId a, ValueId b) {
      scores = build::select(graph_, build::binary(graph_, test, a, b), scores, build::scalar(graph_, Decode::dropped));
    };
    if (spec_.picture) keep_if(ScalarOp::equal, columns(spec_.picture), counting({batch_, 1, 1}));
    if (spec_.count_output < 0) return scores;
    const ValueId rows = counting({1, graph_.shape(scores)[1], 1});
    const ValueId counts = build::reshape(graph_, as_floats(spec_.count_output), {batch_, 1, 1});
    ValueId ends = counts;
    if (spec_.is_flat && batch_ > 1) {
      ends = graph_.add(Cumulative{0}, {counts});
      keep_if(ScalarOp::less_equal, build::binary(graph_, ScalarOp::sub, ends, counts), rows);
    }
    keep_if(ScalarOp::less, rows, ends);
    return scores;
  }

  ValueId probabilities() {
    const ValueId scores = columns(spec_.scores);
    if (spec_.score_rule == ScoreRule::probabilities) return scores;
    if (spec_.score_rule == ScoreRule::sigmoid) return build::unary(graph_, ScalarOp::sigmoid, scores);
    return build::slice(graph_, graph_.add(Softmax{2}, {scores}), 2, {0, spec_.traits.class_count.value()});
  }

  ValueId grid_cells(int64_t rows) {
    const std::vector<Grid> grids = grids_with(rows, shapes_.canvas);
    if (grids.empty()) fail("the output's {} rows are not the cells of grids", rows);
    std::vector<int> cells;
    for (const Grid& grid : grids) {
      for (int cell = 0; cell < grid.cells.width * grid.cells.height; ++cell) {
        cells.insert(cells.end(), {cell % grid.cells.width, cell / grid.cells.width, grid.stride});
      }
    }
    return graph_.add_constant(converted(make_tensor({rows, 3}, cells), DataType::float32));
  }

  std::vector<ValueId> decode() {
    const Decode op{.threshold = options_.confidence,
                    .centred = spec_.coding != BoxCoding::corners,
                    .every_class = !spec_.labels && (options_.multi_label || spec_.selection == Selection::top_pairs),
                    .drops_repeats = spec_.selection == Selection::final_nms_pairs && !options_.multi_label,
                    .has_objectness = bool(spec_.objectness),
                    .has_labels = bool(spec_.labels),
                    .has_angles = spec_.task() == Task::obb,
                    .has_cells = spec_.coding == BoxCoding::grid,
                    .has_filter = !options_.classes.empty()};
    const ValueId scores = own_rows_only(probabilities());
    const int64_t rows = graph_.shape(scores)[1];
    std::vector<ValueId> inputs{
        scores, spec_.boxes ? columns(spec_.boxes) : graph_.add_constant(Tensor(DataType::float32, {batch_, rows, 4}))};
    if (op.has_objectness) inputs.push_back(column(spec_.objectness));
    if (op.has_labels) inputs.push_back(column(spec_.labels));
    if (op.has_angles) inputs.push_back(column(spec_.extras));
    if (op.has_cells) inputs.push_back(grid_cells(rows));
    if (op.has_filter) {
      std::vector<uint8_t> is_wanted(std::ranges::max(options_.classes) + 1);
      for (const int index : options_.classes) is_wanted[index] = 1;
      inputs.push_back(graph_.add_constant(make_tensor({std::ssize(is_wanted)}, is_wanted)));
    }
    return graph_.add_multi(op, inputs);
  }

  std::vector<ValueId> suppress(const std::vector<ValueId>& candidates) {
    const Shape& scores = graph_.shape(candidates[1]);
    const int64_t pairs = scores[1] * scores[2];
    // A DETR gives as many pairs as it has queries.
    const int64_t most = spec_.selection == Selection::top_pairs && spec_.boxes ? scores[1] : pairs;
    const bool suppresses = spec_.selection == Selection::nms || options_.class_agnostic;
    return graph_.add_multi(DetectionNms{.max_detections = std::min<int64_t>(options_.max_detections, most),
                                         .max_candidates = pairs,
                                         .score_threshold = options_.confidence,
                                         .iou_threshold = suppresses ? options_.iou : 1,
                                         .inclusive = false,
                                         .class_agnostic = options_.class_agnostic},
                            candidates);
  }

  void add_masks(const std::vector<ValueId>& kept) {
    const Shape& shape = shapes_.outputs[spec_.maps_output].shape;
    const int64_t height = shape.at(shape.size() - 2), width = shape.back();
    const ValueId maps = build::reshape(graph_, as_floats(spec_.maps_output),
                                        {batch_, element_count(shape) / (batch_ * height * width), height, width});
    std::vector<ValueId> inputs{frames_, kept[DetectionNms::count], kept[DetectionNms::boxes], kept[DetectionNms::rows],
                                maps};
    if (spec_.extras) inputs.push_back(columns(spec_.extras));
    const Masks masks{shapes_.canvas.width, shapes_.canvas.height, spec_.mask_level, shapes_.mask_capacity};
    for (const ValueId id : graph_.add_multi(masks, inputs)) graph_.add_output("masks", id);
  }

  const HeadSpec& spec_;
  const DetectorOptions& options_;
  const ResultShapes& shapes_;
  int64_t batch_;
  Graph graph_;
  std::vector<ValueId> outputs_, tables_;
  ValueId frames_;
};

}  // namespace

Graph result_graph(const HeadSpec& spec, const DetectorOptions& options, const ResultShapes& shapes) {
  return ResultBuilder(spec, options, shapes).run();
}

}  // namespace kiln::heads
