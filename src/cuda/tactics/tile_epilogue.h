#pragma once

#include <initializer_list>
#include <vector>

#include "cuda/codegen/epilogue.h"

namespace kiln::cuda {

/// The host's side of kernels/tile_epilogue.cuh, which takes a tensor-core tile's accumulators through a step's stores.
class TileEpilogue {
 public:
  TileEpilogue(Stores stores, int64_t channels, const StepContext& step_context, bool may_run = true);
  virtual ~TileEpilogue() = default;

  const StepContext context;

  /// The widths, among `widths`, that a block's tile may have.
  std::vector<int> tile_widths(std::initializer_list<int> widths) const;
  /// Whether each warp must have all of its block's columns.
  virtual bool needs_whole_rows() const { return run_ > 0; }
  /// The width of a tile that has whole rows.
  int row_width() const { return static_cast<int>(round_up(run_ > 0 ? run_ : channels_, 16)); }
  int64_t column_tiles(int width) const { return run_ > 0 ? channels_ / run_ : ceil_div(channels_, width); }
  /// For each of the tiles' columns, in the channels' order, its channel or -1.
  std::vector<int64_t> padded_channels(int width) const;

  // What it needs for each result.
  double result_bytes() const { return result_bytes_; }
  /// 1 for results that are stored in packs.
  double result_work() const { return result_work_; }
  /// The registers in which a lane holds what the stores load.
  double operand_registers() const { return operand_registers_; }

  /// A lane's registers for that many columns, besides accumulators and operands.
  virtual int registers(int warp_columns) const;
  /// Shared memory for what a block's columns have in common, and for each warp.
  virtual int table_bytes(int /*block_columns*/) const { return 0; }
  /// Whether results go to memory in packs, and to no fused convolution.
  bool stores_packs_alone() const { return pattern_ == StorePattern::packs && weight_bytes() == 0; }
  int staging_bytes() const { return staging_bytes_; }
  /// The bytes of weights that it multiplies the results by.
  virtual int64_t weight_bytes() const { return 0; }

 protected:
  void add_tile(int block_columns, int warp_columns, KernelBuilder& kernel,
                const std::optional<Forwarded>& forwarded = {}, const OnChip& on_chip = {}) const;

  Stores stores_;
  int64_t channels_;
  StorePattern pattern_;
  int64_t run_ = 0;  ///< run_length(), where the epilogue makes use of it
  double result_bytes_ = 0, result_work_ = 1, operand_registers_ = 0;
  int staging_bytes_ = 0;
};

/// For kernels/operator_epilogue.cuh.
class OperatorEpilogue final : public TileEpilogue {
 public:
  OperatorEpilogue(const OpStep& step, const StepContext& step_context);

  /// Each warp has all of its block's `columns`.
  void add_to(int columns, KernelBuilder& kernel) const;

 private:
  const OpStep& step_;
};

}  // namespace kiln::cuda
