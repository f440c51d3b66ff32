#include <algorithm>
#include <bit>

#include "cuda/tactics/support.h"
#include "ops/reduce.h"

namespace kiln::cuda {
namespace {

/// As many keys as fit the shared memory of every GPU.
constexpr int64_t most_top_k = 4096;

LaunchSpec make_top_k(const TopK& op, int threads, const OpStep& step, const StepContext& context) {
  KernelBuilder kernel(context);
  const std::vector<int> row_axes = other_axes(step.inputs[0].rank(), {op.axis});
  std::vector<View> tracks;
  for (const auto& [name, view] :
       {std::pair{"input", step.inputs[0]}, {"values", step.outputs[0]}, {"positions", step.outputs[1]}}) {
    kernel.pointer(name, view);
    kernel.size(fmt::format("{}_step", name), view.strides[op.axis]);
    tracks.push_back(only_axes(view, row_axes));
  }
  const Walk rows(tracks);
  rows.write("row", kernel);
  // With room to spare, fewer passes find a threshold.
  const auto roomy = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(op.k + op.k / 4)));
  const int64_t capacity = std::clamp<int64_t>(roomy, 128, most_top_k);
  kernel.size("length", step.inputs[0].shape[op.axis]);
  kernel.size("k", op.k);
  kernel.size("capacity", capacity);
  kernel.constant("LARGEST", op.largest ? 1 : 0);
  kernel.constant("THREADS", threads);
  return kernel.finish("top_k.cuh", {.grid = {rows.count(), 1, 1},
                                     .threads = threads,
                                     .shared_bytes = static_cast<int>(capacity * sizeof(uint64_t))});
}

}  // namespace

void offer_top_k(const OpStep& step, const StepContext& context, Candidates& candidates) {
  const auto* op = step.op.as<TopK>();
  if (op == nullptr || op->k > most_top_k || size_of(context.plan.type(step.inputs[0])) > sizeof(uint32_t)) return;
  const int64_t length = step.inputs[0].shape[op->axis], rows = step.inputs[0].count() / length;
  for (const int threads : {128, 1024}) {
    constexpr double key_instructions = 50, sort_instructions = 500;
    const auto keys = static_cast<double>(ceil_div(length, threads));
    const double cost =
        keys * load_cycles + issue_cycles(context.gpu, rows * threads, keys * key_instructions + sort_instructions);
    candidates.push_back(single_launch(fmt::format("top-k {}", threads), precision_of(context.plan, step.inputs[0]),
                                       cost, [&, op, threads] { return make_top_k(*op, threads, step, context); }));
  }
}

}  // namespace kiln::cuda
