// The operators behind shapes that depend on the data.
#include <algorithm>

#include "cuda/tactics/support.h"
#include "ops/assertion.h"
#include "ops/non_zero.h"

namespace kiln::cuda {
namespace {

LaunchSpec make_non_zero(const OpStep& step, const StepContext& context) {
  constexpr int threads = 512;
  constexpr int64_t most_blocks = 128;
  const View &flags = step.inputs[0], &places = step.outputs[0];
  const int64_t chunk = round_up(ceil_div(flags.count(), most_blocks), threads);
  KernelBuilder kernel(context);
  kernel.pointer("flags", flags);
  kernel.pointer("places", places);
  kernel.pointer("count", step.outputs[1]);
  kernel.size("flag_step", flags.strides[0]);
  kernel.size("place_step", places.strides[0]);
  kernel.size("length", flags.count());
  kernel.size("chunk", chunk);
  kernel.size("is_packed", flags.strides[0] == 1 && flags.offset % buffer_alignment == 0 ? 1 : 0);
  kernel.constant("THREADS", threads);
  return kernel.finish("non_zero.cuh", {.grid = {ceil_div(flags.count(), chunk), 1, 1}, .threads = threads});
}

LaunchSpec make_assertion(const OpStep& step, const StepContext& context) {
  KernelBuilder kernel(context);
  kernel.pointer("condition", step.inputs[0]);
  kernel.pointer("zero", step.outputs[0]);
  kernel.status();
  kernel.constant("BAD_SIZE", bad_size_status);
  return kernel.finish("assertion.cuh", {.threads = 1});
}

}  // namespace

void offer_bounded(const OpStep& step, const StepContext& context, Candidates& candidates) {
  if (step.op.as<NonZero>() != nullptr) {
    candidates.push_back(
        single_launch("non-zero", "fp32", 2 * load_cycles, [&] { return make_non_zero(step, context); }));
  } else if (step.op.as<Assertion>() != nullptr) {
    candidates.push_back(
        single_launch("assertion", "fp32", load_cycles, [&] { return make_assertion(step, context); }));
  }
}

}  // namespace kiln::cuda
