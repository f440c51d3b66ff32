#pragma once

#include "graph/op.h"
#include "ops/plugin_registry.h"

namespace kiln {

struct CustomAttribute {
  std::string name;
  std::vector<int64_t> integers;
  std::vector<float> reals;
  std::vector<std::string> texts;
};

/// An operator from a plugin. Its last output is its workspace, in bytes.
struct Custom {
  const CustomOperator* source = nullptr;
  std::vector<CustomAttribute> attributes;
  std::vector<bool> has_input;  ///< by the node's inputs, of which only those that are present are operands
  size_t output_count = 0;
  KILN_OP(Custom);
};

/// The calls of a Custom operator on operands of certain types.
class CustomCall {
 public:
  /// Asks the plugin for the outputs' types. `op` must outlive this.
  CustomCall(const Custom& op, TensorTypes inputs);

  const std::vector<TensorType>& output_types() const { return output_types_; }
  /// `addresses` are those of the dense inputs, and then of the outputs.
  void run_on_cpu(std::span<void* const> addresses) const;
  void run_on_gpu(std::span<void* const> addresses, void* stream) const;

 private:
  kiln_call call_on(std::vector<kiln_operand>& operands) const;
  void run(const char* (*function)(const kiln_call*), std::span<void* const> addresses, void* stream) const;

  const Custom& op_;
  std::vector<std::vector<const char*>> texts_;
  std::vector<kiln_attribute> attributes_;
  std::vector<kiln_operand> operands_;
  std::vector<TensorType> output_types_;
};

}  // namespace kiln
