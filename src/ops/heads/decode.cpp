#include "ops/heads/decode.h"

#include <cmath>
#include <numeric>

#include "ops/support.h"

namespace kiln {
namespace {

constexpr int64_t decoded_rows = 256;  // in one task

/// One picture's rows.
class RowDecoder {
 public:
  RowDecoder(const Decode& op, Operands inputs, Operands outputs, int64_t picture)
      : op_(op), outputs_(outputs), picture_(picture), classes_(inputs[0].shape[2]) {
    for (int input = 0; input < Decode::input_kinds; ++input) {
      if (const int place = op.place_of(static_cast<Decode::Input>(input)); place >= 0) inputs_[input] = inputs[place];
    }
  }

  void decode(int64_t first, int64_t count) const {
    std::array<float, decoded_rows> ceilings{};
    find_ceilings(first, count, ceilings.data());
    for (int64_t row = first; row < first + count; ++row) {
      for (int64_t i = 0; i < outputs_[1].shape[2]; ++i) outputs_[1].at(picture_, row, i) = Decode::dropped;
      const float ceiling = ceilings[row - first];
      if (!op_.has_labels && !(ceiling >= Decode::least_probability)) {
        write_box(row);
        write(row, Decode::misread, 0);
      } else if (ceiling > op_.threshold && write_box(row)) {
        op_.has_labels ? decode_labelled(row) : decode_scored(row);
      }
    }
  }

 private:
  float value(Decode::Input input, int64_t row, int64_t column = 0) const {
    return inputs_[input].at(picture_, row, column);
  }

  /// What no score of a row exceeds. Reads the table in the order of its memory.
  void find_ceilings(int64_t first, int64_t count, float* ceilings) const {
    const Operand& scores = inputs_[Decode::scores];
    std::fill_n(ceilings, count, -std::numeric_limits<float>::infinity());
    if (op_.has_objectness) {
      for (int64_t i = 0; i < count; ++i) ceilings[i] = value(Decode::objectness, first + i);
    } else if (scores.strides[1] == 1) {
      for (int64_t label = 0; label < classes_; ++label) {
        const float* column = &scores.at(picture_, first, label);
        for (int64_t i = 0; i < count; ++i) ceilings[i] = std::max(ceilings[i], column[i]);
      }
    } else {
      for (int64_t i = 0; i < count; ++i) {
        for (int64_t label = 0; label < classes_; ++label) {
          ceilings[i] = std::max(ceilings[i], scores.at(picture_, first + i, label));
        }
      }
    }
  }

  /// Returns whether the box is finite.
  bool write_box(int64_t row) const {
    std::array<float, 4> box{};
    for (int i = 0; i < 4; ++i) box[i] = value(Decode::boxes, row, i);
    if (op_.has_cells) {
      const Operand& cells = inputs_[Decode::cells];
      const float stride = cells.at(row, 2);
      box = {(box[0] + cells.at(row, 0)) * stride, (box[1] + cells.at(row, 1)) * stride, std::exp(box[2]) * stride,
             std::exp(box[3]) * stride};
    }
    if (op_.centred && !op_.has_angles) {
      box = {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
    }
    for (int i = 0; i < 4; ++i) outputs_[0].at(picture_, row, 0, i) = box[i];
    const float angle = op_.has_angles ? outputs_[0].at(picture_, row, 0, 4) = value(Decode::angles, row) : 0;
    return std::isfinite(std::accumulate(box.begin(), box.end(), angle));
  }

  bool is_repeat(int64_t row) const {
    for (int64_t earlier = 0; earlier < row; ++earlier) {
      int same = 0;
      while (same < 4 && value(Decode::boxes, earlier, same) == value(Decode::boxes, row, same)) ++same;
      if (same == 4 && (!op_.has_angles || value(Decode::angles, earlier) == value(Decode::angles, row))) return true;
    }
    return false;
  }

  void decode_labelled(int64_t row) const {
    const float label = value(Decode::labels, row);
    if (label != std::floor(label) || label < 0 || label >= Decode::most_classes) {
      write(row, Decode::misread, 0);
    } else if (!op_.drops_repeats || !is_repeat(row)) {
      offer(row, value(Decode::scores, row), static_cast<int64_t>(label));
    }
  }

  void decode_scored(int64_t row) const {
    const float objectness = op_.has_objectness ? value(Decode::objectness, row) : 1;
    float best = 0;
    int64_t best_label = 0;
    for (int64_t label = 0; label < classes_; ++label) {
      const float score = value(Decode::scores, row, label) * objectness;
      if (op_.every_class) offer(row, score, label);
      if (score > best) std::tie(best, best_label) = std::pair(score, label);
    }
    if (!op_.every_class) offer(row, best, best_label);
  }

  void offer(int64_t row, float score, int64_t label) const {
    const Operand& filter = inputs_[Decode::filter];
    const bool is_wanted = !op_.has_filter || (label < filter.shape[0] && filter.at<uint8_t>(label) != 0);
    if (score > op_.threshold && (is_wanted || score > Decode::most_probability)) write(row, score, label);
  }

  void write(int64_t row, float score, int64_t label) const {
    outputs_[1].at(picture_, row, op_.every_class ? label : 0) = score;
    if (!op_.every_class) outputs_[2].at<int32_t>(picture_, row) = static_cast<int32_t>(label);
  }

  const Decode& op_;
  std::array<Operand, Decode::input_kinds> inputs_;
  Operands outputs_;
  int64_t picture_, classes_;
};

}  // namespace

int Decode::place_of(Input input) const {
  const std::array<bool, input_kinds> is_there{true,       true,      has_objectness, has_labels,
                                               has_angles, has_cells, has_filter};
  return is_there[input] ? static_cast<int>(std::count(is_there.begin(), is_there.begin() + input, true)) : -1;
}

std::string Decode::describe() const {
  return fmt::format("above {} flags {:d}{:d}{:d}{:d}{:d}{:d}{:d}{:d}", threshold, centred, every_class, drops_repeats,
                     has_objectness, has_labels, has_angles, has_cells, has_filter);
}

std::vector<TensorType> Decode::infer(TensorTypes inputs) const {
  const Shape& shape = inputs[scores].shape;
  KILN_ASSERT(shape.size() == 3 && threshold >= 0 && !(has_labels && (every_class || shape[2] != 1)));
  const int64_t batch = shape[0], rows = shape[1];
  require_shape(inputs[boxes], {batch, rows, 4}, "boxes");
  for (const Input column : {objectness, labels, angles}) {
    if (place_of(column) >= 0) require_shape(inputs[place_of(column)], {batch, rows}, "a column");
  }
  if (has_cells) require_shape(inputs[place_of(cells)], {rows, 3}, "cells");
  const TensorType decoded{DataType::float32, {batch, rows, 1, has_angles ? 5 : 4}};
  if (every_class) return {decoded, inputs[scores]};
  return {decoded, {DataType::float32, {batch, rows, 1}}, {DataType::int32, {batch, rows}}};
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
int64_t Decode::task_count(Operands inputs) const {
  return inputs[0].shape[0] * ceil_div(inputs[0].shape[1], decoded_rows);
}

void Decode::run(Operands inputs, Operands outputs, int64_t task) const {
  const int64_t rows = inputs[0].shape[1];
  const auto [picture, part] = std::div(task, ceil_div(rows, decoded_rows));
  const int64_t first = part * decoded_rows;
  RowDecoder(*this, inputs, outputs, picture).decode(first, std::min(decoded_rows, rows - first));
}

void Decode::eval(Tensors inputs, std::span<Tensor> outputs) const { run_every_task(*this, inputs, outputs); }

}  // namespace kiln
