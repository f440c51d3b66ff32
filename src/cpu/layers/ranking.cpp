#include "cpu/heads/rank_key.h"
#include "cpu/layers/layers.h"
#include "ops/reduce.h"

namespace kiln::cpu {
namespace {

template <class T>
T& element(const Matrix& matrix, int64_t row, int64_t column) {
  return static_cast<T*>(matrix.data)[row * matrix.row_stride + column * matrix.column_stride];
}

class TopKLayer final : public ParallelLayer {
 public:
  /// The step's last output has the positions; `last` lets the later of equal elements win.
  TopKLayer(const Plan& plan, const OpStep& step, const TopK& op, bool last)
      : op_(op), last_(last), input_(plan, step.inputs[0], MatrixStack::no_axis, op.axis) {
    for (const View& output : step.outputs) outputs_.emplace_back(plan, output, MatrixStack::no_axis, op.axis);
    lines_ = Split(input_.depth(), ceil_div(task_elements, input_.extent.columns));
    scratch().add<uint64_t>(input_.extent.columns);
  }

  std::string tactic() const override { return "select"; }

  int64_t task_count() const override { return lines_.parts; }

  void run_task(Bases bases, int64_t task, Worker& worker) const override {
    for (int64_t line = lines_.first(task); line < lines_.first(task) + lines_.count(task); ++line) {
      run_line(bases, line, part_at<uint64_t>(worker.scratch, 0));
    }
  }

 private:
  void run_line(Bases bases, int64_t line, uint64_t* keys) const {
    const int64_t length = input_.extent.columns;
    const auto in_turn = [&](int64_t at) { return last_ ? length - 1 - at : at; };
    const Matrix input = input_.at(bases, line);
    for (int64_t i = 0; i < length; ++i) keys[i] = key_of(element<float>(input, 0, i), op_.largest, in_turn(i));
    sort_best(keys, op_.k, keys + length);
    const Matrix values = outputs_.front().at(bases, line);
    const Matrix positions = outputs_.back().at(bases, line);
    for (int64_t rank = 0; rank < op_.k; ++rank) {
      const int64_t at = element<int64_t>(positions, 0, rank) = in_turn(position_in(keys[rank]));
      if (outputs_.size() > 1) element<float>(values, 0, rank) = element<float>(input, 0, at);
    }
  }

  TopK op_;
  bool last_;
  MatrixStack input_;
  std::vector<MatrixStack> outputs_;
  Split lines_;
};

}  // namespace

LayerPtr make_ranking(const Plan& plan, const OpStep& step, const Machine& /*machine*/) {
  const auto suits = [&](const View& view) {
    return plan.type(view) == DataType::float32 && view.count() <= UINT32_MAX;
  };
  const auto is_half = [&](const View& view) { return is_narrow_float(plan.type(view)); };
  if (!std::all_of(step.inputs.begin(), step.inputs.end(), suits) ||
      std::any_of(step.outputs.begin(), step.outputs.end(), is_half)) {
    return nullptr;
  }
  if (const auto* op = step.op.as<TopK>()) return std::make_shared<TopKLayer>(plan, step, *op, false);
  if (const auto* op = step.op.as<ArgExtreme>())
    return std::make_shared<TopKLayer>(plan, step, TopK{op->axis, 1, op->largest}, op->last);
  return nullptr;
}

}  // namespace kiln::cpu
