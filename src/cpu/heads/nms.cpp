#include "cpu/heads/layers.h"
#include "cpu/heads/operands.h"
#include "cpu/heads/rank_key.h"
#include "ops/boxes.h"
#include "ops/detection_nms.h"

namespace kiln::cpu {
namespace {

/// A task is a picture. A candidate's position is class * boxes + box.
class NmsLayer final : public Layer {
 public:
  NmsLayer(const Plan& plan, const OpStep& step, const DetectionNms& op)
      : op_(op),
        inputs_(plan, step.inputs),
        outputs_(plan, step.outputs),
        boxes_(step.inputs[1].shape[1]),
        classes_(step.inputs[1].shape[2]),
        box_values_(step.inputs[0].shape[3]),
        rivals_at_(scratch().add<Rival>(is_rotated() ? boxes_ * classes_ : op.max_detections)),
        seen_at_(scratch().add<int64_t>(classes_)),
        keys_at_(scratch().add<uint64_t>(boxes_ * classes_)) {}

  std::string tactic() const override { return "nms"; }

  void run(const Workspace& workspace) const override {
    const auto inputs = inputs_.at(workspace.bases), outputs = outputs_.at(workspace.bases);
    workspace.share_out(inputs[1].shape[0],
                        [&](int64_t picture, Worker& worker) { suppress(inputs, outputs, picture, worker.scratch); });
  }

 private:
  struct Candidate {
    std::array<float, 5> box{};
    float score = 0;
    int32_t label = 0, row = 0;
  };
  /// A box that suppresses worse ones: a kept one, or any rotated one.
  struct Rival {
    OrderedBox upright;
    GaussianBox rotated;
    TurnedBox turned;
    int32_t label;
  };

  bool is_rotated() const { return box_values_ == 5; }
  bool reaches(float value, float threshold) const { return op_.inclusive ? value >= threshold : value > threshold; }

  /// Goes along whichever axis is contiguous, and passes quickly over runs without a candidate.
  uint64_t* collect(const Operand& scores, int64_t picture, uint64_t* key) const {
    constexpr int run = 16;
    const bool by_box = scores.strides[1] != 1 && classes_ > 1;
    const int64_t length = by_box ? classes_ : boxes_, stride = scores.strides[by_box ? 2 : 1];
    const float threshold = op_.score_threshold;
    for (int64_t line = 0; line < (by_box ? boxes_ : classes_); ++line) {
      const float* values = by_box ? &scores.at(picture, line, 0) : &scores.at(picture, 0, line);
      for (int64_t first = 0; first < length; first += run) {
        if (stride == 1 && first + run <= length) {
          int found = 0;
          for (int i = 0; i < run; ++i) found += static_cast<int>(values[first + i] >= threshold);
          if (found == 0) continue;
        }
        for (int64_t i = first; i < std::min(first + run, length); ++i) {
          const int64_t label = by_box ? i : line;
          if (label == op_.background_class || !reaches(values[i * stride], threshold)) continue;
          *key++ = key_of(values[i * stride], true, label * boxes_ + (by_box ? line : i));
        }
      }
    }
    return key;
  }

  Candidate read(Operands inputs, int64_t picture, int64_t position) const {
    const auto [column, row] = std::div(position, boxes_);
    Candidate candidate{
        .score = inputs[1].at(picture, row, column),
        .label = op_.has_labels(inputs_.size()) ? inputs[2].at<int32_t>(picture, row) : static_cast<int32_t>(column),
        .row = static_cast<int32_t>(row)};
    for (int64_t i = 0; i < box_values_; ++i)
      candidate.box[i] = inputs[0].at(picture, row, inputs[0].shape[2] > 1 ? column : 0, i);
    return candidate;
  }

  void write(Operands outputs, int64_t picture, int64_t row, const Candidate& kept) const {
    for (int64_t i = 0; i < box_values_; ++i) outputs[DetectionNms::boxes].at(picture, row, i) = kept.box[i];
    outputs[DetectionNms::scores].at(picture, row) = kept.score;
    outputs[DetectionNms::classes].at<int32_t>(picture, row) = kept.label;
    // A plan from before there were rows has no such output.
    if (outputs_.size() > DetectionNms::rows) outputs[DetectionNms::rows].at<int32_t>(picture, row) = kept.row;
  }

  bool is_suppressed(const Rival& next, std::span<const Rival> rivals, float threshold) const {
    return std::ranges::any_of(rivals, [&](const Rival& better) {
      if (!op_.class_agnostic && better.label != next.label) return false;
      if (is_rotated() && op_.rotation == DetectionNms::Rotation::iou) {
        return reaches(overlap(better.turned, next.turned), threshold);
      }
      if (is_rotated()) return are_nearer_than(better.rotated, next.rotated, distance_);
      return reaches(overlap(better.upright, next.upright, op_.area_margin, op_.intersection_margin), threshold);
    });
  }

  void suppress(Operands inputs, Operands outputs, int64_t picture, char* memory) const {
    auto* keys = part_at<uint64_t>(memory, keys_at_);
    uint64_t* const end = collect(inputs[1], picture, keys);
    const int64_t considered = op_.limit_each_class ? end - keys : std::min<int64_t>(end - keys, op_.max_candidates);
    auto* seen = part_at<int64_t>(memory, seen_at_);
    std::fill_n(seen, classes_, 0);
    auto* rivals = part_at<Rival>(memory, rivals_at_);
    const float threshold = op_.reads_threshold ? inputs[inputs_.size() - 1].at(0) : op_.iou_threshold;
    int64_t count = 0, rival_count = 0, sorted = 0;
    for (int64_t i = 0; i < considered && count < op_.max_detections; ++i) {
      if (i == sorted) {  // most candidates never get a turn, so they are sorted as they are needed
        sorted = std::min(considered, 4 * sorted + 4 * op_.max_detections);
        sort_best(keys + i, sorted - i, end);
      }
      if (seen[position_in(keys[i]) / boxes_]++ >= op_.max_candidates) continue;
      const Candidate next = read(inputs, picture, position_in(keys[i]));
      const Rival own{OrderedBox(next.box.data()), is_rotated() ? GaussianBox(next.box.data()) : GaussianBox(),
                      is_rotated() ? TurnedBox(next.box.data()) : TurnedBox(), next.label};
      const bool survives = !op_.suppresses() || !is_suppressed(own, {rivals, rivals + rival_count}, threshold);
      if (survives || (is_rotated() && op_.rotation == DetectionNms::Rotation::fast_prob_iou))
        rivals[rival_count++] = own;
      if (survives) write(outputs, picture, count++, next);
    }
    outputs[DetectionNms::count].at<int32_t>(picture) = static_cast<int32_t>(count);
    for (int64_t row = count; row < op_.max_detections; ++row)
      write(outputs, picture, row, {.label = op_.unused_class});
  }

  DetectionNms op_;
  float distance_ = distance_for_overlap(op_.iou_threshold);
  StepOperands inputs_, outputs_;
  int64_t boxes_, classes_, box_values_;
  int64_t rivals_at_, seen_at_, keys_at_;
};

}  // namespace

LayerPtr make_nms(const Plan& plan, const OpStep& step, const Machine& /*machine*/) {
  const auto* op = step.op.as<DetectionNms>();
  const auto is_half = [&](const View& view) { return is_narrow_float(plan.type(view)); };
  if (op == nullptr || step.inputs[1].count() > UINT32_MAX || std::ranges::any_of(step.inputs, is_half) ||
      std::ranges::any_of(step.outputs, is_half)) {
    return nullptr;
  }
  return std::make_shared<NmsLayer>(plan, step, *op);
}

}  // namespace kiln::cpu
