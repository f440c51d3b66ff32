#pragma once

#include <memory>
#include <vector>

#include "cpu/matrix_stack.h"

namespace kiln::cpu {

/// An epilogue that the finishing kernel does in one pass, and the arrays that its post-ops point to.
struct MatchedPostOps {
  Finish finish = nullptr;
  PostOps post_ops;
  int residual = -1;  ///< which stack
  ByteTable table;
  std::vector<std::vector<float>> arrays;
};

/// Null where the code is not made of PostOps. `stacks` are as for Program, with a channel in each column.
std::shared_ptr<const MatchedPostOps> match_post_ops(const Plan& plan, const std::vector<Instruction>& code,
                                                     const std::vector<MatrixStack>& stacks, const Isa& isa);

}  // namespace kiln::cpu
