#pragma once

#include <string>

namespace kiln::cuda {

struct WgmmaOperands {
  bool int8 = false;
  bool a_in_registers = false;                      ///< four of them; otherwise in shared memory
  bool a_transposed = false, b_transposed = false;  ///< MN-major, for halves in shared memory
  bool e4m3 = false;
};

/// `wgmma(sums, a, b, adds)`, whose list of registers depends on the tile's width.
std::string wgmma_function(int columns, const WgmmaOperands& operands);

}  // namespace kiln::cuda
