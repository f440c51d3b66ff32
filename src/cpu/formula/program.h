#pragma once

#include <vector>

#include "cpu/matrix_stack.h"

namespace kiln::cpu {

/// Part of one matrix of a stack.
struct Region {
  int64_t outer = 0, row = 0, column = 0;
  Extent extent;
};

/// Evaluates any formula, an instruction at a time on arrays that fit the first-level cache.
class Program {
 public:
  /// The most elements that an instruction takes at once.
  static constexpr int64_t capacity = 1024;

  /// `stacks` has the destination, and then the operands.
  Program(const std::vector<Instruction>& code, std::vector<MatrixStack> stacks, const Kernels& kernels);

  const std::vector<MatrixStack>& stacks() const { return stacks_; }
  int64_t scratch_bytes() const { return scratch_.bytes(); }

  /// `sums` starts at the region's first element. The region has at most `capacity` columns.
  void run(Bases bases, Region region, Matrix sums, char* scratch) const;

 private:
  /// Holds floats, or int64 for a type that floats cannot hold.
  struct Register {
    Instruction instruction;
    VectorFunction function = nullptr;  ///< null where the elements go one by one
    std::shared_ptr<char> constant;
    int64_t offset = 0;
    int same_as = -1;  ///< an earlier register that has the same values
    bool is_read = false;
  };

  char* values(int index, char* scratch) const;
  void load(const Matrix& from, Extent extent, char* to) const;
  void store(char* from, Extent extent, const Matrix& to) const;
  void apply_each(const Register& result, int64_t count, char* scratch) const;
  void run_piece(Bases bases, const Region& region, const Matrix& sums, char* scratch) const;
  bool try_plain_copy(const Matrix& from, const Matrix& to, Extent extent) const;

  const Kernels* kernels_;
  std::vector<MatrixStack> stacks_;
  std::vector<Register> registers_;
  ScratchLayout scratch_;
};

}  // namespace kiln::cpu
