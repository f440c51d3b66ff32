#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ops/import/node.h"

namespace kiln::importing {

/// The newest opset whose operators Kiln was checked against. In a newer one, an unknown attribute is an error.
constexpr int64_t newest_checked_opset = 29;

enum class Domain {
  standard,
  onnx_runtime,  ///< "com.microsoft"
  plugin,        ///< any domain: TensorRT looks its plugins up by name alone
};

/// A set of input positions.
template <class... Index>
constexpr uint32_t needs(Index... index) {
  return ((1U << index) | ...);
}

struct Operator {
  std::string_view name;
  Terms (*import)(OnnxNode&);
  uint32_t needed_inputs = 0;  ///< those whose values decide the outputs' shapes, or the decomposition
  std::string_view note;       ///< for docs/operators.md
  Domain domain = Domain::standard;
};

constexpr Operator from_onnx_runtime(std::string_view name, Terms (*import)(OnnxNode&)) {
  return {.name = name, .import = import, .domain = Domain::onnx_runtime};
}

struct OperatorFamily {
  std::string_view title;
  std::span<const Operator> operators;
};

OperatorFamily elementwise_operators();
OperatorFamily constant_operators();
OperatorFamily movement_operators();
OperatorFamily indexing_operators();
OperatorFamily convolution_operators();
OperatorFamily pooling_operators();
OperatorFamily sampling_operators();
OperatorFamily reduction_operators();
OperatorFamily normalization_operators();
OperatorFamily matrix_operators();
OperatorFamily recurrent_operators();
OperatorFamily quantized_operators();
OperatorFamily suppression_operators();
OperatorFamily plugin_operators();
OperatorFamily control_operators();
OperatorFamily sequence_operators();
/// Stands for every operator that a loaded plugin has given.
const Operator& custom_operator_entry();

std::vector<OperatorFamily> operator_families();
/// Null for an operator that Kiln lacks. A loaded plugin's replaces a built-in plugin, but never one of ONNX's.
const Operator* find_operator(const onnx::Node& node);

}  // namespace kiln::importing
