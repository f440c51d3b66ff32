#include "ops/matmul.h"

#include "cpu/epilogue.h"
#include "cpu/layers/layers.h"
#include "plan/layer_info.h"

namespace kiln::cpu {
namespace {

/// A thread packs a panel of the right factor, and takes blocks of the left one's rows past it.
class MatMulLayer final : public ParallelLayer {
 public:
  MatMulLayer(const Plan& plan, const OpStep& step, const Shape& result, const Machine& machine)
      : kernels_(&machine.kernels()),
        left_(broadcast_matrices(plan, step.inputs[0], result)),
        right_(broadcast_matrices(plan, step.inputs[1], result)),
        epilogue_(plan, step.stores, result.back(), machine.isa) {
    constexpr int64_t block_rows = 48;
    const int64_t depth = left_.extent.columns;
    const Split vectors(ceil_div(right_.extent.columns, machine.lanes()), kernels_->tile_rows.widest());
    width_ = vectors.size * machine.lanes();
    panels_ = Split::exactly(right_.extent.columns, width_);
    blocks_ = Split::exactly(left_.extent.rows, std::clamp<int64_t>(INT32_MAX / step_bytes / depth, 1, block_rows));
    in_place_ = left_.type == DataType::float32 && left_.column_stride == 1 &&
                std::abs(left_.row_stride) * blocks_.size * step_bytes < INT32_MAX;
    for (int64_t row = 0; row < blocks_.size; ++row) {
      rows_.push_back(static_cast<int32_t>(row * (in_place_ ? left_.row_stride : depth) * step_bytes));
    }
    panel_at_ = scratch().add<float>(depth * width_);
    block_at_ = scratch().add<float>(in_place_ ? 0 : blocks_.size * depth);
    sums_at_ = scratch().add<float>(blocks_.size * width_);
    epilogue_at_ = scratch().add<char>(epilogue_.scratch_bytes());
  }

  std::string tactic() const override { return "matmul"; }

  int64_t task_count() const override { return left_.depth() * panels_.parts * blocks_.parts; }

  void run_task(Bases bases, int64_t task, Worker& worker) const override {
    const int64_t block = task % blocks_.parts;
    const int64_t panel = task / blocks_.parts % panels_.parts;
    const int64_t outer = task / (blocks_.parts * panels_.parts);
    const int64_t depth = left_.extent.columns;
    const Extent extent{blocks_.count(block), panels_.count(panel)};
    const int64_t width = round_up(extent.columns, kernels_->lanes);

    const Matrix packed = float_matrix(part_at<float>(worker.scratch, panel_at_), width);
    if (worker.must_prepare(task / blocks_.parts)) {
      kernels_->copy(right_.at(bases, outer, 0, panels_.first(panel)), packed, {depth, extent.columns});
    }
    Matrix left = left_.at(bases, outer, blocks_.first(block));
    if (!in_place_) {
      const Matrix copy = float_matrix(part_at<float>(worker.scratch, block_at_), depth);
      kernels_->copy(std::exchange(left, copy), copy, {extent.rows, depth});
    }
    constexpr int32_t only_tap = 0;
    auto* sums = part_at<float>(worker.scratch, sums_at_);
    kernels_->multiply({.input = left.data,
                        .rows = rows_.data(),
                        .row_count = static_cast<int>(extent.rows),
                        .taps = &only_tap,
                        .steps = static_cast<int>(depth),
                        .weights = packed.data,
                        .vectors = static_cast<int>(width / kernels_->lanes),
                        .sums = sums,
                        .pitch = width,
                        .ahead = worker.scratch});
    const int64_t first_row = outer * left_.extent.rows + blocks_.first(block);
    epilogue_.run(bases, {sums, width, first_row, extent.rows, panels_.first(panel), extent.columns},
                  worker.scratch + epilogue_at_);
  }

 private:
  const Kernels* kernels_;
  MatrixStack left_, right_;
  Epilogue epilogue_;
  int64_t width_ = 0;
  Split panels_, blocks_;
  bool in_place_ = false;
  std::vector<int32_t> rows_;
  int64_t panel_at_ = 0, block_at_ = 0, sums_at_ = 0, epilogue_at_ = 0;
};

}  // namespace

LayerPtr make_matmul(const Plan& plan, const OpStep& step, const Machine& machine) {
  if (step.op.as<MatMul>() == nullptr || step.stores.empty()) return nullptr;
  return std::make_shared<MatMulLayer>(plan, step, operator_shape(step), machine);
}

}  // namespace kiln::cpu
