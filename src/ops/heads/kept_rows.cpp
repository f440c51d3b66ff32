#include "ops/heads/kept_rows.h"

#include "ops/detection_nms.h"

namespace kiln {

// NOLINTBEGIN(readability-convert-member-functions-to-static)

std::string KeptRows::describe() const { return {}; }

std::vector<TensorType> KeptRows::infer(TensorTypes inputs) const {
  const Shape& kept = inputs[DetectionNms::scores].shape;
  const int64_t extras = inputs.size() > DetectionNms::output_count ? inputs.back().shape.at(2) : 0;
  return {{DataType::int32, {kept[0]}}, {DataType::float32, {kept[0], kept[1], first_extra + extras}}};
}

int64_t KeptRows::task_count(Operands inputs) const { return inputs[0].shape[0]; }

void KeptRows::run(Operands inputs, Operands outputs, int64_t task) const {
  const Operand &boxes = inputs[DetectionNms::boxes], &table = outputs[1];
  const int32_t count = outputs[0].at<int32_t>(task) = inputs[DetectionNms::count].at<int32_t>(task);
  for (int64_t row = 0; row < count; ++row) {
    for (int64_t i = 0; i < score; ++i) table.at(task, row, i) = i < boxes.shape[2] ? boxes.at(task, row, i) : 0;
    table.at(task, row, score) = inputs[DetectionNms::scores].at(task, row);
    table.at(task, row, label) = static_cast<float>(inputs[DetectionNms::classes].at<int32_t>(task, row));
    for (int64_t i = first_extra; i < table.shape[2]; ++i) {
      table.at(task, row, i) =
          inputs.back().at(task, inputs[DetectionNms::rows].at<int32_t>(task, row), i - first_extra);
    }
  }
}

// NOLINTEND(readability-convert-member-functions-to-static)

void KeptRows::eval(Tensors inputs, std::span<Tensor> outputs) const { run_every_task(*this, inputs, outputs); }

}  // namespace kiln
