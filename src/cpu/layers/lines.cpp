// The layers that work along some axes. Each line is copied to working memory, or a vector's worth of lines are
// interleaved there, whichever the input's order suits.

#include <optional>

#include "cpu/layers/layers.h"
#include "ops/reduce.h"
#include "plan/coalesce.h"

namespace kiln::cpu {
namespace {

struct LineWork {
  Lines::Work work;
  std::vector<int> axes;
  float epsilon = 0;

  bool reduces() const {
    return work != Lines::Work::softmax && work != Lines::Work::log_softmax && work != Lines::Work::normalize;
  }
};

std::optional<LineWork> line_work_of(const Op& op) {
  using enum Lines::Work;
  if (const auto* reduce = op.as<Reduce>()) {
    constexpr std::array by_kind = {sum, mean, max, min, product};
    return LineWork{by_kind[static_cast<int>(reduce->kind)], reduce->axes};
  }
  if (const auto* found = op.as<Softmax>()) return LineWork{found->log ? log_softmax : softmax, {found->axis}};
  if (const auto* found = op.as<SoftmaxMean>()) return LineWork{softmax_mean, {found->axis}};
  if (const auto* found = op.as<Normalize>()) return LineWork{normalize, found->axes, found->epsilon};
  return std::nullopt;
}

class LineLayer final : public ParallelLayer {
 public:
  LineLayer(const Plan& plan, const OpStep& step, LineWork work, const Machine& machine)
      : kernels_(&machine.kernels()), work_(std::move(work)) {
    const View& input = step.inputs[0];
    View output = step.outputs[0];
    std::vector<int> others;
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (std::find(work_.axes.begin(), work_.axes.end(), axis) == work_.axes.end()) {
        others.push_back(axis);
      } else if (work_.reduces()) {
        output.strides[axis] = 0;
      }
    }
    output.shape = input.shape;
    // Coalescing orders the axes by the input's strides, but never turns one round, which SoftmaxMean relies on.
    const std::vector<View> across = coalesced({with_axes(input, others), with_axes(output, others)});
    const std::vector<View> along = coalesced({with_axes(input, work_.axes), with_axes(output, work_.axes)});
    const auto stack = [&](int which) {
      View both = across[which];
      both.shape.insert(both.shape.end(), along[which].shape.begin(), along[which].shape.end());
      both.strides.insert(both.strides.end(), along[which].strides.begin(), along[which].strides.end());
      return MatrixStack(plan, both, both.rank() - 1, across[which].rank() - 1);
    };
    input_ = stack(0);
    output_ = stack(1);
    if (step.inputs.size() > 1) values_ = MatrixStack(plan, step.inputs[1], 0, MatrixStack::no_axis);

    length_ = along[0].count();
    runs_ = length_ / input_.extent.rows;
    const bool has_long_lines = input_.row_stride == 1 && input_.extent.rows > 2 * machine.lanes();
    width_ = has_long_lines || input_.extent.columns <= machine.lanes() / 4 ? 1 : machine.lanes();
    groups_ = Split::exactly(input_.extent.columns, width_);
    tasks_ = Split(input_.depth() / runs_ * groups_.parts, ceil_div(task_elements, length_ * width_));
    lines_at_ = scratch().add<float>(length_ * width_ + max_lanes);
    values_at_ = scratch().add<float>(values_.extent.rows + max_lanes);
  }

  std::string tactic() const override { return width_ == 1 ? "lines" : "interleaved lines"; }

  int64_t task_count() const override { return tasks_.parts; }

  void run_task(Bases bases, int64_t task, Worker& worker) const override {
    auto* values = part_at<float>(worker.scratch, values_at_);
    if (values_.buffer >= 0) kernels_->copy(values_.at(bases, 0), float_matrix(values, 1), values_.extent);
    const Lines lines{work_.work,   part_at<float>(worker.scratch, lines_at_), length_, width_ > 1, values,
                      work_.epsilon};
    for (int64_t at = tasks_.first(task); at < tasks_.first(task) + tasks_.count(task); ++at) {
      run_group(bases, lines, at / groups_.parts * runs_, at % groups_.parts);
    }
  }

 private:
  void run_group(Bases bases, const Lines& lines, int64_t first_run, int64_t group) const {
    const Extent extent{input_.extent.rows, groups_.count(group)};
    const auto held = [&](int64_t run) { return float_matrix(lines.data + run * extent.rows * width_, width_); };
    const auto in = [&](const MatrixStack& stack, int64_t run) {
      return stack.at(bases, first_run + run, 0, groups_.first(group));
    };
    for (int64_t run = 0; run < runs_; ++run) kernels_->copy(in(input_, run), held(run), extent);
    kernels_->work_on_lines(lines);
    if (work_.reduces()) return kernels_->copy(held(0), in(output_, 0), {1, extent.columns});
    for (int64_t run = 0; run < runs_; ++run) kernels_->copy(held(run), in(output_, run), extent);
  }

  const Kernels* kernels_;
  LineWork work_;
  MatrixStack input_, output_;  ///< a line in each column, which goes on through `runs_` matrices
  MatrixStack values_;
  int64_t length_ = 0, runs_ = 0;
  int64_t width_ = 1;  ///< the lines that are taken at once
  Split groups_, tasks_;
  int64_t lines_at_ = 0, values_at_ = 0;
};

}  // namespace

LayerPtr make_lines(const Plan& plan, const OpStep& step, const Machine& machine) {
  std::optional<LineWork> work = line_work_of(step.op);
  const auto is_narrow_float = [&](const View& view) {
    return is_float(plan.type(view)) && fits_floats(plan.type(view));
  };
  if (!work || step.outputs.empty() || !is_narrow_float(step.outputs[0]) ||
      !std::all_of(step.inputs.begin(), step.inputs.end(), is_narrow_float))
    return nullptr;
  return std::make_shared<LineLayer>(plan, step, std::move(*work), machine);
}

}  // namespace kiln::cpu
