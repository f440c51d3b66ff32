#include <cmath>
#include <limits>

#include "ops/boxes.h"
#include "ops/detection_nms.h"
#include "ops/import/boxes.h"
#include "ops/import/table.h"
#include "ops/support.h"

namespace kiln::importing {
namespace {

struct Selection {
  int64_t most;
  float least_score, iou_threshold;

  /// The boxes of one class that survive, best first.
  Shape survivors(const float* corners, std::span<const float> scores) const {
    Shape ranked;
    for (int64_t box = 0; box < std::ssize(scores); ++box) {
      if (scores[box] > least_score) ranked.push_back(box);
    }
    std::stable_sort(ranked.begin(), ranked.end(), [&](int64_t a, int64_t b) { return scores[a] > scores[b]; });
    Shape kept;
    std::vector<OrderedBox> kept_boxes;
    for (const int64_t box : ranked) {
      if (std::ssize(kept) >= most) break;
      const OrderedBox next(corners + 4 * box);
      const auto covers = [&](const OrderedBox& better) { return overlap(better, next) > iou_threshold; };
      if (std::any_of(kept_boxes.begin(), kept_boxes.end(), covers)) continue;
      kept.push_back(box);
      kept_boxes.push_back(next);
    }
    return kept;
  }
};

Terms non_max_suppression(OnnxNode& node) {
  Term boxes = node.input(0).cast(DataType::float32);
  const Term scores = node.input(1).cast(DataType::float32);
  const int64_t count = scores.size(2);
  require_shape(boxes.tensor_type(), {scores.size(0), count, 4}, "boxes");
  if (node.flag("center_point_box")) boxes = corners_from(Halves(boxes).first, Halves(boxes).second);
  const Selection selection{node.integer_input(2, 0),
                            static_cast<float>(node.real_input(4, -std::numeric_limits<double>::infinity())),
                            static_cast<float>(node.real_input(3, 0))};
  const int64_t classes = scores.size(1);
  Shape rows;
  for (int64_t list = 0; scores.count() > 0 && list < scores.size(0) * classes; ++list) {
    const float* corners = boxes.constant().data<float>() + list / classes * count * 4;
    for (const int64_t box :
         selection.survivors(corners, elements<float>(scores.constant()).subspan(list * count, count))) {
      rows.insert(rows.end(), {list / classes, list % classes, box});
    }
  }
  return {constant(node.graph(), make_tensor({std::ssize(rows) / 3, 3}, rows))};
}

/// As [batch, boxes, 1 or classes, `values`].
Term plugin_boxes(Term boxes, int values = 4) {
  if (boxes.rank() == 0 || boxes.shape().back() != values)
    fail("expected boxes of {} numbers, got the shape {}", values == 4 ? "four" : "five", to_string(boxes.shape()));
  return boxes.rank() == 3 ? boxes.unsqueeze(2) : boxes;
}

/// As [batch, boxes, classes].
Term plugin_scores(Term scores) { return scores.rank() == 4 ? scores.squeeze(3) : scores; }

void require_class_count(OnnxNode& node, std::string_view name, Term scores) {
  if (node.integer(name, scores.size(2)) == scores.size(2)) return;
  throw Error(fmt::format("{} is {}, but there are scores for {}", name, node.integer(name), scores.size(2)),
              fmt::format("set {} to the number of classes that the model was trained on", name));
}

template <bool is_dynamic>
Terms batched_nms(OnnxNode& node) {
  const Term scores = plugin_scores(node.input(1));
  require_class_count(node, "numClasses", scores);
  const bool in_pixels = !node.flag("isNormalized", true);
  const DetectionNms op{.max_detections = node.integer("keepTopK"),
                        .max_candidates = node.integer("topK"),
                        .limit_each_class = true,
                        .score_threshold = node.real("scoreThreshold"),
                        .iou_threshold = node.real("iouThreshold"),
                        .inclusive = false,
                        .background_class = node.integer("backgroundLabelId", -1),
                        .area_margin = in_pixels ? 1.0F : 0.0F,
                        .intersection_margin = in_pixels && node.flag("caffeSemantics", true) ? 1.0F : 0.0F,
                        .unused_class = -1};
  const Terms found = plugin_boxes(node.input(0)).apply_multi(op, {scores});
  return {is_dynamic ? found[0] : found[0].flat(),
          node.flag("clipBoxes", true) ? found[1].map(ScalarOp::clip, 0, 1) : found[1], found[2],
          found[3].cast(DataType::float32)};
}

/// As corners.
Term decoded_boxes(OnnxNode& node, Term boxes, Term anchors) {
  if (!node.flag("box_coding")) return anchors ? ordered_corners(boxes) + ordered_corners(anchors) : boxes;
  const auto [centres, sizes] = Halves(boxes);
  if (!anchors) return corners_from(centres, sizes);
  const auto [anchor_centres, anchor_sizes] = Halves(anchors);
  return corners_from(centres * anchor_sizes + anchor_centres, sizes.map(ScalarOp::exp) * anchor_sizes);
}

/// DetectionNms's outputs, under the attributes of the EfficientNMS family.
Terms efficient_detections(OnnxNode& node, Term boxes) {
  DetectionNms op{.max_detections = node.integer("max_output_boxes", 100),
                  .score_threshold = node.real("score_threshold", 0.5F),
                  .iou_threshold = node.real("iou_threshold", 0.5F),
                  .background_class = node.integer("background_class", -1),
                  .class_agnostic = node.flag("class_agnostic"),
                  .rotation = DetectionNms::Rotation::prob_iou};
  const bool takes_logits = node.flag("score_activation");
  if (takes_logits) {
    const float odds = op.score_threshold / (1 - op.score_threshold);
    constexpr float most = std::numeric_limits<float>::max();
    op.score_threshold = op.score_threshold >= 1 ? most : op.score_threshold <= 0 ? -most : std::log(odds);
  }
  Terms found = boxes.apply_multi(op, {plugin_scores(node.input(1))});
  if (takes_logits) {
    const Term is_used = less_than(positions(node.graph(), op.max_detections).cast(DataType::int32), found[0]);
    found[2] = either(is_used, found[2].map(ScalarOp::sigmoid), found[2].like(0));
  }
  return found;
}

template <bool gives_rows>
Terms efficient_nms(OnnxNode& node) {
  const Term anchors = node.optional_input(2);
  Terms found = efficient_detections(
      node, decoded_boxes(node, plugin_boxes(node.input(0)), anchors ? plugin_boxes(anchors) : anchors));
  if (!gives_rows) found.pop_back();
  return found;
}

/// Its boxes are those of EfficientNMS_TRT before they are turned, and an angle.
Terms efficient_rotated_nms(OnnxNode& node) {
  const Term given = plugin_boxes(node.input(0), 5), anchors = node.optional_input(2);
  const Term corners =
      decoded_boxes(node, given.slice(3, {0, 4}), anchors ? plugin_boxes(anchors, 5).slice(3, {0, 4}) : anchors);
  const auto [first, second] = Halves(corners);
  Terms found = efficient_detections(node, concat({(first + second) * 0.5, second - first, given.slice(3, {4, 1})}, 3));
  const auto [centres, sizes] = Halves(found[1].slice(2, {0, 4}));
  return {found[0], concat({corners_from(centres, sizes), found[1].slice(2, {4, 1})}, 2), found[2], found[3]};
}

template <int box_values>
Terms mmdeploy_nms(OnnxNode& node) {
  const Term scores = plugin_scores(node.input(1));
  require_class_count(node, "num_classes", scores);
  const int64_t candidates = node.integer("topk", -1), kept = node.integer("keep_topk");
  const DetectionNms op{.max_detections = kept < 0 ? scores.size(1) : kept,
                        .max_candidates = candidates > 0 ? candidates : std::max<int64_t>(scores.size(1), 1),
                        .limit_each_class = true,
                        .score_threshold = node.real("score_threshold", 0),
                        .iou_threshold = node.real("iou_threshold", 0),
                        .inclusive = false,
                        .background_class = node.integer("background_label_id", 0),
                        .unused_class = -1,
                        .rotation = DetectionNms::Rotation::iou};
  const Terms found = plugin_boxes(node.input(0), box_values).apply_multi(op, {scores});
  const Term boxes = node.flag("clip_boxes", true) ? found[1].map(ScalarOp::clip, 0, 1) : found[1], labels = found[3];
  return {concat({boxes, found[2].unsqueeze(2)}, 2), labels,
          either(less_than(labels, labels.like(0)), labels, found[4])};
}

Terms kiln_nms(OnnxNode& node) {
  const Term boxes = node.input(0), scores = node.input(1);
  if (boxes.rank() != 3) fail("expected a table of boxes, got the shape {}", to_string(boxes.shape()));
  const DetectionNms op{.max_detections = node.integer("max_output_boxes"),
                        .max_candidates = std::max<int64_t>(scores.count(), 1),
                        .score_threshold = node.real("score_threshold"),
                        .iou_threshold = node.real("iou_threshold"),
                        .inclusive = false,
                        .class_agnostic = node.flag("class_agnostic")};
  return boxes.unsqueeze(2).apply_multi(op, {scores});
}

constexpr std::string_view any_keep = "`keepTopK` may exceed `topK`, and `scoreBits` has no effect";

}  // namespace

OperatorFamily suppression_operators() {
  static constexpr Operator operators[] = {
      {"NonMaxSuppression", non_max_suppression, needs(0, 1, 2, 3, 4)},
      {"BatchedNMS_TRT", batched_nms<false>, 0, any_keep, Domain::plugin},
      {"BatchedNMSDynamic_TRT", batched_nms<true>, 0, any_keep, Domain::plugin},
      {"EfficientIdxNMS_TRT", efficient_nms<true>, 0, "EfficientNMS_TRT, with the kept boxes' indices", Domain::plugin},
      {"EfficientRotatedNMS_TRT", efficient_rotated_nms, 0,
       "Its overlap is ProbIoU as Ultralytics defines it, from which the plugin's own arithmetic strays",
       Domain::plugin},
      {"TRTBatchedNMS", mmdeploy_nms<4>, 0, "`keep_topk` may exceed `topk`, and corners may come in either order",
       Domain::plugin},
      {"TRTBatchedRotatedNMS", mmdeploy_nms<5>, 0, "A box without area overlaps no other", Domain::plugin},
      {"EfficientNMS_TRT", efficient_nms<false>, 0, "Of equal scores the lower class comes first, then the lower box",
       Domain::plugin},
      {"KilnNms", kiln_nms, 0,
       "What `build --nms` appends. It has no limit on its candidates, takes rotated boxes, and gives the kept rows",
       Domain::plugin},
  };
  return {"Non-maximum suppression", operators};
}

}  // namespace kiln::importing
