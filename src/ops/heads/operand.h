#pragma once

#include <array>
#include <span>
#include <vector>

#include "graph/op.h"

// The operators of this folder work on strided memory, a task at a time, so the evaluator and the CPU backend run one
// body. The tests hold that body to OpenCV, Pillow and NumPy.
namespace kiln {

/// Up to four axes. Strides count elements.
struct Operand {
  void* data = nullptr;
  DataType type = DataType::float32;
  std::array<int64_t, 4> shape{1, 1, 1, 1}, strides{};

  Operand() = default;
  Operand(void* first, DataType element, const Shape& sizes, const Shape& steps) : data(first), type(element) {
    KILN_ASSERT(sizes.size() <= shape.size());
    std::copy(sizes.begin(), sizes.end(), shape.begin());
    std::copy(steps.begin(), steps.end(), strides.begin());
  }

  template <class T = float>
  T& at(int64_t a, int64_t b = 0, int64_t c = 0, int64_t d = 0) const {
    return static_cast<T*>(data)[a * strides[0] + b * strides[1] + c * strides[2] + d * strides[3]];
  }
};

using Operands = std::span<const Operand>;

/// An operator's eval(), from its task_count() and run().
template <class Kind>
void run_every_task(const Kind& op, Tensors inputs, std::span<Tensor> outputs) {
  const auto operands_of = [](Tensors tensors) {
    std::vector<Operand> operands;
    for (const Tensor& tensor : tensors) {
      operands.emplace_back(const_cast<void*>(tensor.data()), tensor.type(), tensor.shape(),
                            dense_strides(tensor.shape()));
    }
    return operands;
  };
  const std::vector<Operand> read = operands_of(inputs), written = operands_of(outputs);
  for (int64_t task = 0; task < op.task_count(read); ++task) op.run(read, written, task);
}

}  // namespace kiln

/// KILN_OP, for an operator whose tasks may run side by side.
#define KILN_TASK_OP(Kind)                                         \
  int64_t task_count(Operands inputs) const;                       \
  void run(Operands inputs, Operands outputs, int64_t task) const; \
  KILN_OP(Kind)
