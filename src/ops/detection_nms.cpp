#include "ops/detection_nms.h"

#include <tuple>

#include "ops/boxes.h"
#include "ops/support.h"

namespace kiln {
namespace {

struct Candidate {
  float score;
  int64_t column, row, label;
  const float* box;
};

bool reaches(const DetectionNms& op, float value, float threshold) {
  return op.inclusive ? value >= threshold : value > threshold;
}

std::vector<Candidate> ranked_candidates(const DetectionNms& op, Tensors inputs, int64_t picture) {
  const Tensor &boxes = inputs[0], &scores = inputs[1];
  const int64_t rows = scores.shape()[1], columns = scores.shape()[2];
  const bool shared_boxes = boxes.shape()[2] == 1;
  std::vector<Candidate> found;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t at = picture * rows + row;
    for (int64_t column = 0; column < columns; ++column) {
      const float score = scores.data<float>()[at * columns + column];
      if (column == op.background_class || !reaches(op, score, op.score_threshold)) continue;
      found.push_back({score, column, row, op.has_labels(inputs.size()) ? inputs[2].data<int32_t>()[at] : column,
                       boxes.data<float>() + boxes.shape()[3] * (shared_boxes ? at : at * columns + column)});
    }
  }
  std::sort(found.begin(), found.end(), [](const Candidate& a, const Candidate& b) {
    return std::tie(b.score, a.column, a.row) < std::tie(a.score, b.column, b.row);
  });
  return found;
}

std::vector<Candidate> survivors(const DetectionNms& op, const std::vector<Candidate>& ranked, int64_t columns,
                                 bool are_rotated) {
  std::vector<Candidate> kept, rivals;
  std::vector<int64_t> seen(columns);
  for (const Candidate& next : ranked) {
    if (std::ssize(kept) == op.max_detections) break;
    if (seen[op.limit_each_class ? next.column : 0]++ >= op.max_candidates) continue;
    const auto suppresses = [&](const Candidate& better) {
      if (!op.suppresses() || (!op.class_agnostic && better.label != next.label)) return false;
      if (are_rotated && op.rotation == DetectionNms::Rotation::iou) {
        return reaches(op, overlap(TurnedBox(better.box), TurnedBox(next.box)), op.iou_threshold);
      }
      if (are_rotated) {
        return are_nearer_than(GaussianBox(better.box), GaussianBox(next.box), distance_for_overlap(op.iou_threshold));
      }
      const OrderedBox a(better.box);
      return reaches(op, overlap(a, OrderedBox(next.box), op.area_margin, op.intersection_margin), op.iou_threshold);
    };
    const bool survives = std::none_of(rivals.begin(), rivals.end(), suppresses);
    if (survives) kept.push_back(next);
    if (survives || (are_rotated && op.rotation == DetectionNms::Rotation::fast_prob_iou)) rivals.push_back(next);
  }
  return kept;
}

}  // namespace

std::string DetectionNms::describe() const {
  return fmt::format("keep {} of {}{} score {} iou {}{} background {}{} margins {} {} unused {} rotation {}{}",
                     max_detections, max_candidates, limit_each_class ? " a class" : "", score_threshold, iou_threshold,
                     inclusive ? " inclusive" : "", background_class, class_agnostic ? " agnostic" : "", area_margin,
                     intersection_margin, unused_class, static_cast<int>(rotation),
                     reads_threshold ? " given iou" : "");
}

std::vector<TensorType> DetectionNms::infer(TensorTypes inputs) const {
  if (reads_threshold) {
    KILN_ASSERT((inputs.back() == TensorType{DataType::float32, {}}));
    inputs = inputs.first(inputs.size() - 1);
  }
  require_input_count(inputs, inputs.size() > 2 ? 3 : 2);
  for (const TensorType& input : inputs.first(2)) require_type(input, DataType::float32);
  const Shape &given = inputs[0].shape, &table = inputs[1].shape;
  const int64_t values = !given.empty() && given.back() == 5 ? 5 : 4;
  if (table.size() != 3 || (given != Shape{table[0], table[1], 1, values} && given != joined(table, {values}))) {
    fail("boxes of shape {} do not suit scores of shape {}", to_string(given), to_string(table));
  }
  const int64_t batch = table[0];
  KILN_ASSERT(inputs.size() == 2 || (table[2] == 1 && inputs[2] == TensorType{DataType::int32, {batch, table[1]}}));
  if (max_detections <= 0 || max_candidates <= 0) fail("the numbers of boxes to consider and to keep must be positive");
  return {{DataType::int32, {batch, 1}},
          {DataType::float32, {batch, max_detections, values}},
          {DataType::float32, {batch, max_detections}},
          {DataType::int32, {batch, max_detections}},
          {DataType::int32, {batch, max_detections}}};
}

void DetectionNms::eval(Tensors inputs, std::span<Tensor> outputs) const {
  const Shape& table = inputs[1].shape();
  const int64_t values = inputs[0].shape()[3];
  std::fill_n(outputs[classes].data<int32_t>(), outputs[classes].count(), unused_class);
  if (inputs[1].count() == 0) return;
  DetectionNms op = *this;
  if (reads_threshold) op.iou_threshold = *inputs.back().data<float>();
  for (int64_t picture = 0; picture < table[0]; ++picture) {
    const std::vector<Candidate> kept = survivors(op, ranked_candidates(op, inputs, picture), table[2], values == 5);
    outputs[count].data<int32_t>()[picture] = static_cast<int32_t>(kept.size());
    int64_t at = picture * max_detections;
    for (const Candidate& detection : kept) {
      std::copy_n(detection.box, values, outputs[boxes].data<float>() + values * at);
      outputs[scores].data<float>()[at] = detection.score;
      outputs[classes].data<int32_t>()[at] = static_cast<int32_t>(detection.label);
      outputs[rows].data<int32_t>()[at++] = static_cast<int32_t>(detection.row);
    }
  }
}

}  // namespace kiln
