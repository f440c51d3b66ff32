#include "ops/assertion.h"

#include "ops/support.h"

namespace kiln {

std::string Assertion::describe() const { return fault; }

std::vector<TensorType> Assertion::infer(TensorTypes inputs) const {
  require_input_count(inputs, 1);
  require_type(inputs[0], DataType::boolean);
  require_shape(inputs[0], {}, "condition");
  return {{DataType::int32, {}}};
}

int64_t Assertion::task_count(Operands /*inputs*/) const { return 1; }

void Assertion::run(Operands inputs, Operands outputs, int64_t /*task*/) const {
  if (inputs[0].at<uint8_t>(0) == 0) fail("for this input, {}", fault);
  outputs[0].at<int32_t>(0) = 0;
}

void Assertion::eval(Tensors inputs, std::span<Tensor> outputs) const { run_every_task(*this, inputs, outputs); }

}  // namespace kiln
