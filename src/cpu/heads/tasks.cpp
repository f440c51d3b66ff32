#include "base/text.h"
#include "cpu/heads/layers.h"
#include "cpu/heads/operands.h"
#include "ops/assertion.h"
#include "ops/heads/decode.h"
#include "ops/heads/kept_rows.h"
#include "ops/heads/letterbox.h"
#include "ops/heads/masks.h"
#include "ops/non_zero.h"

namespace kiln::cpu {
namespace {

/// Shares out the tasks of an operator that has them.
template <class Kind>
class TaskLayer final : public Layer {
 public:
  TaskLayer(const Plan& plan, const OpStep& step)
      : op_(*step.op.as<Kind>()), inputs_(plan, step.inputs), outputs_(plan, step.outputs) {}

  std::string tactic() const override { return lower_case(Kind::op_name); }

  void run(const Workspace& workspace) const override {
    const auto inputs = inputs_.at(workspace.bases), outputs = outputs_.at(workspace.bases);
    const Operands read(inputs.data(), inputs_.size()), written(outputs.data(), outputs_.size());
    workspace.share_out(op_.task_count(read), [&](int64_t task, Worker& /*worker*/) { op_.run(read, written, task); });
  }

 private:
  Kind op_;
  StepOperands inputs_, outputs_;
};

}  // namespace

LayerPtr make_head_layer(const Plan& plan, const OpStep& step, const Machine& /*machine*/) {
  if (step.op.as<Letterbox>() != nullptr) return std::make_shared<TaskLayer<Letterbox>>(plan, step);
  if (step.op.as<NonZero>() != nullptr) return std::make_shared<TaskLayer<NonZero>>(plan, step);
  if (step.op.as<Assertion>() != nullptr) return std::make_shared<TaskLayer<Assertion>>(plan, step);
  const auto is_half = [&](const View& view) { return is_narrow_float(plan.type(view)); };
  if (std::ranges::any_of(step.inputs, is_half) || std::ranges::any_of(step.outputs, is_half)) return nullptr;
  if (step.op.as<Decode>() != nullptr) return std::make_shared<TaskLayer<Decode>>(plan, step);
  if (step.op.as<KeptRows>() != nullptr) return std::make_shared<TaskLayer<KeptRows>>(plan, step);
  if (step.op.as<Masks>() != nullptr) return std::make_shared<TaskLayer<Masks>>(plan, step);
  return nullptr;
}

}  // namespace kiln::cpu
