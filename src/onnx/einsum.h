#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::onnx {

/// A label for each axis. The axes of an ellipsis have labels of their own, which are no letters.
struct EinsumEquation {
  std::vector<std::string> operands;
  std::string result;
};

/// Throws Error for an equation that is malformed, or does not suit operands of these ranks.
EinsumEquation parse_einsum(std::string_view equation, const std::vector<int64_t>& ranks);

}  // namespace kiln::onnx
