#pragma once

#include <array>
#include <vector>

#include "ops/scalar.h"
#include "plan/view.h"

namespace kiln {

struct Instruction {
  enum class Kind : uint8_t {
    sum,       ///< a heavy step's result, with a convolution's scale and bias
    load,      ///< the element of operand `args[0]`
    constant,  ///< `real` for a float type, else `integer`
    apply,     ///< `function` of the earlier instructions `args`
  };

  Kind kind = Kind::load;
  /// The result's type. The only float is float32, to which a load widens float16 and bfloat16.
  DataType type = DataType::float32;
  std::array<int, 3> args{};
  ScalarFunction function;
  float real = 0;
  int64_t integer = 0;

  bool operator==(const Instruction&) const = default;
};

/// Computes each element of `destination` from the same position of the operands, which all have its shape.
/// The last instruction's result is stored; it has the destination's type, or is float32 for a narrower float.
struct Formula {
  std::vector<Instruction> code;
  std::vector<View> operands;
  View destination;
};

}  // namespace kiln
