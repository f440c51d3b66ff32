#include "ops/cumulative.h"

#include "cuda/tactics/support.h"

namespace kiln::cuda {
namespace {

LaunchSpec make_cumulative(const Cumulative& op, const OpStep& step, const StepContext& context) {
  KernelBuilder kernel(context);
  const View &input = step.inputs[0], &output = step.outputs[0];
  const std::vector<int> row_axes = other_axes(input.rank(), {op.axis});
  const Walk rows({only_axes(output, row_axes), only_axes(input, row_axes)});
  rows.write("row", kernel);
  kernel.pointer("input", input);
  kernel.pointer("output", output);
  kernel.size("input_step", input.strides[op.axis]);
  kernel.size("output_step", output.strides[op.axis]);
  kernel.size("length", input.shape[op.axis]);
  kernel.alias("Input", device_type(context.plan.type(input)));
  kernel.constant("MULTIPLIES", op.multiplies ? 1 : 0);
  return kernel.finish("cumulative.cuh", thread_for_each(rows.count(), kernel));
}

}  // namespace

void offer_cumulative(const OpStep& step, const StepContext& context, Candidates& candidates) {
  const auto* op = step.op.as<Cumulative>();
  if (op == nullptr) return;
  candidates.push_back(single_launch("cumulative", precision_of(context.plan, step.inputs[0]), load_cycles,
                                     [&, op] { return make_cumulative(*op, step, context); }));
}

}  // namespace kiln::cuda
