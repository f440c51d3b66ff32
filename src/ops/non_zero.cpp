#include "ops/non_zero.h"

#include "ops/support.h"

namespace kiln {

std::string NonZero::describe() const { return ""; }

std::vector<TensorType> NonZero::infer(TensorTypes inputs) const {
  require_input_count(inputs, 1);
  require_type(inputs[0], DataType::boolean);
  require_shape(inputs[0], {inputs[0].count()}, "flags");
  return {{DataType::int32, inputs[0].shape}, {DataType::int32, {1}}};
}

int64_t NonZero::task_count(Operands /*inputs*/) const { return 1; }

void NonZero::run(Operands inputs, Operands outputs, int64_t /*task*/) const {
  const auto length = static_cast<int32_t>(inputs[0].shape[0]);
  int32_t count = 0;
  for (int32_t i = 0; i < length; ++i) {
    outputs[0].at<int32_t>(count) = i;
    count += static_cast<int32_t>(inputs[0].at<uint8_t>(i) != 0);
  }
  for (int32_t i = count; i < length; ++i) outputs[0].at<int32_t>(i) = 0;
  outputs[1].at<int32_t>(0) = count;
}

void NonZero::eval(Tensors inputs, std::span<Tensor> outputs) const { run_every_task(*this, inputs, outputs); }

}  // namespace kiln
