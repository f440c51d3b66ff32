#pragma once

#include <memory>
#include <optional>

#include "cuda/tactics/bias_table.h"
#include "cuda/tactics/packed_weights.h"
#include "cuda/tactics/tactic.h"
#include "cuda/tactics/tile_epilogue.h"

namespace kiln::cuda {

/// What the convolutions on tensor cores have in common: their operands, and an epilogue with biases and fused steps.
class TensorCoreConv : public TileEpilogue {
 public:
  /// Why the convolution is not for tensor cores, or else nothing.
  static Declined obstacle(const FusedConv& fused, const StepContext& context);
  /// The same, whatever instructions the GPU has.
  static Declined operand_obstacle(const FusedConv& fused, const StepContext& context);

  /// With `as_halves` an int8 step is computed in FP16, which is exact for a short filter, and its zero point is left
  /// to the kernel.
  TensorCoreConv(const FusedConv& conv, const StepContext& step_context, bool as_halves = false);

  const FusedConv fused;
  const ConvStep& step;
  const ConvSizes sizes;
  const DataType operand;  ///< what is multiplied: float16, int8 or float8e4m3fn

  int operand_bytes() const { return static_cast<int>(size_of(operand)); }
  std::string precision() const { return is_float8(operand) ? "fp8" : step.scale ? "int8" : "fp16"; }
  /// Whether the input has the operands' type, and each pixel starts on a multiple of 16 bytes.
  bool has_aligned_pixels() const;

  /// The fused pointwise convolution, or null.
  const TensorCoreConv* next() const { return next_.get(); }
  /// The filters that it takes at a time, where this is the fused one.
  int piece_width() const;

  bool needs_whole_rows() const override { return run_ > 0 || next_; }
  int registers(int warp_filters) const override;
  int table_bytes(int block_filters) const override;
  int64_t weight_bytes() const override { return next_ ? next_->step.weights.count() * operand_bytes() : 0; }

  /// Adds the geometry, the types Operand and Accumulator, the epilogue and the fused steps.
  void add_epilogue(int block_filters, int warp_filters, KernelBuilder& kernel, OnChip on_chip = {});
  /// Adds args.weights.
  void add_weights(int tile_filters, int warp_filters, std::vector<WeightRow> rows, KernelBuilder& kernel);

 private:
  /// The products of 32 bytes that cover the spans with the fused convolution's channels.
  int next_steps(int warp_filters) const;
  void add_next(int warp_filters, KernelBuilder& kernel);

  BiasTable biases_;
  std::unique_ptr<TensorCoreConv> next_;
  std::optional<Digest> weights_digest_;
};

}  // namespace kiln::cuda
