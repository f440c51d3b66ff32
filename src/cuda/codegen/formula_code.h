#pragma once

#include <map>
#include <string>
#include <vector>

#include "cuda/codegen/kernel_builder.h"

namespace kiln::cuda {

/// How the code around a formula spells its inputs.
struct FormulaInputs {
  std::string prefix;                   ///< for the members of Args that it adds; unique in the kernel
  std::vector<std::string> operands;    ///< an expression for each operand's element, already widened
  std::map<size_t, std::string> packs;  ///< of the operands whose element is `pack[i]`
  std::string sum;                      ///< likewise for a convolution's result
  bool sum_is_halved = false;           ///< see takes_halved_sum()
};

/// Whether the formula only takes the quick SiLU of its sum. That starts by halving it, which the multiply-add of the
/// bias can do for nothing.
bool takes_halved_sum(const Formula& formula, const Plan& plan);

/// The last instruction's type; or NearByte, which is stored as int8, where a convolution's result is quantized.
std::string_view result_type(const Formula& formula, const FormulaInputs& inputs);

/// Statements for one element. They end by declaring `result`, which has result_type().
/// They need scalar.cuh, and take its quicker functions where the destination is too narrow to show the difference.
std::string formula_code(const Formula& formula, const FormulaInputs& inputs, KernelBuilder& kernel);

}  // namespace kiln::cuda
