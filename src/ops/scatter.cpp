#include "ops/scatter.h"

#include <cstring>

#include "ops/indexing.h"
#include "ops/scalar.h"
#include "ops/support.h"

namespace kiln {
namespace {

std::string_view name_of(Merge merge) {
  static constexpr std::string_view names[] = {"replace", "add", "multiply", "max", "min"};
  return names[static_cast<int>(merge)];
}

/// In `T`, a type that apply() takes.
template <class T>
void merge_runs(Merge merge, const Runs& runs, const Tensor& updates, Tensor& output) {
  static constexpr ScalarOp ops[] = {ScalarOp::cast, ScalarOp::add, ScalarOp::mul, ScalarOp::max, ScalarOp::min};
  const ScalarFunction function{ops[static_cast<int>(merge)]};
  Tensor result = converted(output, data_type_of<T>());
  const Tensor wide = converted(updates, data_type_of<T>());
  const T* update = wide.data<T>();
  for (const int64_t offset : runs.offsets) {
    for (T& value : mutable_elements<T>(result).subspan(offset, runs.length)) value = apply(function, value, *update++);
  }
  assign(output, result);
}

void scatter(Merge merge, const Runs& runs, Tensors inputs, Tensor& output) {
  std::memcpy(output.data(), inputs[0].data(), output.bytes());
  if (merge != Merge::replace) {
    return visit_wide_type(output.type(), [&]<class T>(T) { merge_runs<T>(merge, runs, inputs[2], output); });
  }
  const size_t size = size_of(output.type());
  const char* update = inputs[2].data<char>();
  for (const int64_t offset : runs.offsets) {
    std::memcpy(output.data<char>() + offset * size, update, runs.length * size);
    update += runs.length * size;
  }
}

}  // namespace

std::string ScatterElements::describe() const { return fmt::format("{} axis {}", name_of(merge), axis); }

std::vector<TensorType> ScatterElements::infer(TensorTypes inputs) const {
  require_input_count(inputs, 3);
  require_element_indices(inputs[0], inputs[1], axis);
  require_type(inputs[2], inputs[0].type);
  require_shape(inputs[2], inputs[1].shape, "updates");
  return {inputs[0]};
}

void ScatterElements::eval(Tensors inputs, std::span<Tensor> outputs) const {
  scatter(merge, element_runs(inputs[0].shape(), inputs[1], axis), inputs, outputs[0]);
}

std::string ScatterND::describe() const { return std::string(name_of(merge)); }

std::vector<TensorType> ScatterND::infer(TensorTypes inputs) const {
  require_input_count(inputs, 3);
  require_type(inputs[2], inputs[0].type);
  require_shape(inputs[2], tuple_result_shape(inputs[0], inputs[1], 0), "updates");
  return {inputs[0]};
}

void ScatterND::eval(Tensors inputs, std::span<Tensor> outputs) const {
  scatter(merge, tuple_runs(inputs[0].shape(), inputs[1], 0), inputs, outputs[0]);
}

}  // namespace kiln
