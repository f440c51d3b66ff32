#include "cpu/epilogue.h"
#include "cpu/layers/layers.h"
#include "ops/reduce.h"

namespace kiln::cpu {
namespace {

/// A task copies some rows to working memory, normalizes them there, and takes them through the stores.
class NormalizeLayer final : public ParallelLayer {
 public:
  NormalizeLayer(const Plan& plan, const OpStep& step, float epsilon, const Machine& machine)
      : kernels_(&machine.kernels()),
        epsilon_(epsilon),
        epilogue_(plan, step.stores, step.inputs[0].shape.back(), machine.isa) {
    std::vector<View> input{step.inputs[0]};
    join_leading_axes(input, input[0].rank() - 1);
    input_ = MatrixStack(plan, input[0], input[0].rank() - 2, input[0].rank() - 1);
    pitch_ = round_up(input_.extent.columns, machine.lanes());
    blocks_ = Split(input_.extent.rows, ceil_div(task_elements, pitch_));
    rows_at_ = scratch().add<float>(blocks_.size * pitch_);
    epilogue_at_ = scratch().add<char>(epilogue_.scratch_bytes());
  }

  std::string tactic() const override { return "normalize"; }

  int64_t task_count() const override { return input_.depth() * blocks_.parts; }

  void run_task(Bases bases, int64_t task, Worker& worker) const override {
    const int64_t outer = task / blocks_.parts, first = blocks_.first(task % blocks_.parts);
    const Extent extent{blocks_.count(task % blocks_.parts), input_.extent.columns};
    auto* rows = part_at<float>(worker.scratch, rows_at_);
    kernels_->copy(input_.at(bases, outer, first), float_matrix(rows, pitch_), extent);
    for (int64_t row = 0; row < extent.rows; ++row) {
      kernels_->work_on_lines(
          {.work = Lines::Work::normalize, .data = rows + row * pitch_, .length = extent.columns, .epsilon = epsilon_});
    }
    epilogue_.run(bases, {rows, pitch_, outer * input_.extent.rows + first, extent.rows, 0, extent.columns},
                  worker.scratch + epilogue_at_);
  }

 private:
  const Kernels* kernels_;
  float epsilon_;
  Epilogue epilogue_;
  MatrixStack input_;
  Split blocks_;
  int64_t pitch_ = 0, rows_at_ = 0, epilogue_at_ = 0;
};

}  // namespace

LayerPtr make_normalize(const Plan& plan, const OpStep& step, const Machine& machine) {
  const auto* op = step.op.as<Normalize>();
  if (op == nullptr || step.stores.empty()) return nullptr;
  return std::make_shared<NormalizeLayer>(plan, step, op->epsilon, machine);
}

}  // namespace kiln::cpu
