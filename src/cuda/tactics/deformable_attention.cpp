#include "cuda/codegen/epilogue.h"
#include "cuda/tactics/support.h"
#include "ops/attention.h"

namespace kiln::cuda {
namespace {

/// The channels that a thread takes.
int pack_width(const OpStep& step, const Plan& plan) {
  int width = stores_packs(step) ? 8 : 1;
  for (size_t i = 1; i < step.inputs.size(); i += 2) {
    width = std::min(width, most_packed(plan, {step.inputs[i]}));
    while (!packs_along(step.inputs[i], 2, width)) width /= 2;
  }
  return width;
}

LaunchSpec make_deformable_attention(const OpStep& step, int sharers, const StepContext& context) {
  constexpr int threads = 128;
  KernelBuilder kernel(context);
  const DeformableAttention& op = *step.op.as<DeformableAttention>();
  const Shape& weights = step.inputs[0].shape;
  const int width = pack_width(step, context.plan);
  const int64_t packs = step.inputs[1].shape[2] / width, count = element_count(weights) / weights[3] * packs;
  add_stores(step, kernel);
  add_view(kernel, "weights", step.inputs[0]);
  std::string levels;
  int64_t first_point = 0;
  for (size_t i = 1; i < step.inputs.size(); i += 2) {
    const Shape& values = step.inputs[i].shape;
    add_view(kernel, fmt::format("values{}", i), step.inputs[i]);
    add_view(kernel, fmt::format("points{}", i), step.inputs[i + 1]);
    const std::string height = kernel.size(fmt::format("height{}", i), values[3]),
                      across = kernel.size(fmt::format("width{}", i), values[4]);
    levels += fmt::format("  visit(values{0}(args), {1}, {2}, points{0}(args), {3}, Int<{4}>{{}});\n", i, height,
                          across, first_point, step.inputs[i + 1].shape[3]);
    first_point += step.inputs[i + 1].shape[3];
  }
  kernel.code(fmt::format("template <class Visit> DEVICE void for_each_level(const Args& args, Visit visit) {{\n{}}}\n",
                          levels));
  kernel.constants({{"WIDTH", width},
                    {"PACKS", packs},
                    {"POINTS", weights[3]},
                    {"SHARERS", sharers},
                    {"THREADS", threads},
                    {"SOFTMAX", op.softmax ? 1 : 0},
                    {"ALIGN_CORNERS", op.align_corners ? 1 : 0}});
  kernel.size("count", count);
  return kernel.finish("deformable_attention.cuh",
                       {.grid = {ceil_div(count * sharers, threads), 1, 1}, .threads = threads});
}

}  // namespace

void offer_deformable_attention(const OpStep& step, const StepContext& context, Candidates& candidates) {
  if (step.op.as<DeformableAttention>() == nullptr || step.stores.empty()) return;
  constexpr double point_instructions = 30, tap_instructions = 25, loads_in_flight = 12;
  const int64_t threads =
      step.inputs[0].count() / step.inputs[0].shape[3] * step.inputs[1].shape[2] / pack_width(step, context.plan);
  for (const int sharers : {1, 2, 4}) {
    constexpr double taps = 4;
    double points = 0;  // of one thread
    for (size_t i = 2; i < step.inputs.size(); i += 2)
      points += static_cast<double>(ceil_div(step.inputs[i].shape[3], sharers));
    const double cost =
        load_cycles * (2 + points * taps / loads_in_flight) +
        issue_cycles(context.gpu, threads * sharers, points * (point_instructions + taps * tap_instructions));
    candidates.push_back(single_launch(fmt::format("deformable-attention {}", sharers),
                                       precision_of(context.plan, step.inputs[1]), cost,
                                       [&, sharers] { return make_deformable_attention(step, sharers, context); }));
  }
}

}  // namespace kiln::cuda
