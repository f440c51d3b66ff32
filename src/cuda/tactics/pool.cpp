#include "ops/pool.h"

#include "cuda/tactics/support.h"

namespace kiln::cuda {
namespace {

constexpr int pool_axes = 3;

LaunchSpec make_pool(const Pool& pool, const OpStep& step, const StepContext& context) {
  KernelBuilder kernel(context);
  const View &input = step.inputs[0], &output = step.outputs[0];
  const Window& window = pool.window;
  std::vector<View> tracks{output, held_along(input, other_axes(input.rank(), {0, 1}), output.shape)};
  for (int slot = 0; slot < pool_axes; ++slot) {
    // Missing axes come first, with size 1.
    const int axis = slot + static_cast<int>(window.kernel.size()) - pool_axes;
    const auto entry = [&](const Shape& values, int64_t missing) { return axis < 0 ? missing : values[axis]; };
    const int64_t size = axis < 0 ? 1 : input.shape[axis + 2];
    tracks.push_back(coordinate_track(output.shape, axis < 0 ? 0 : axis + 2, entry(window.strides, 0)));
    kernel.constant(fmt::format("TAPS{}", slot), entry(window.kernel, 1));
    kernel.constant(fmt::format("DILATION{}", slot), entry(window.dilations, 1));
    kernel.size(fmt::format("size{}", slot), size);
    kernel.size(fmt::format("stride{}", slot), size == 1 ? 0 : input.strides[axis + 2]);
    kernel.size(fmt::format("pad{}", slot), entry(window.pads_begin, 0));
    kernel.size(fmt::format("padded_size{}", slot), entry(window.pads_begin, 0) + size + entry(window.pads_end, 0));
  }
  kernel.constant("KIND", static_cast<int>(pool.kind));
  kernel.alias("Input", device_type(context.plan.type(input)));
  const auto aligned = [&](int width) { return is_aligned(input, width, 1); };
  return kernel.finish("pool.cuh", add_output_walk(tracks, kernel, aligned));
}

}  // namespace

void offer_pool(const OpStep& step, const StepContext& context, Candidates& candidates) {
  const Pool* pool = step.op.as<Pool>();
  if (pool == nullptr || pool->window.kernel.size() > pool_axes) return;
  const auto taps = static_cast<double>(element_count(pool->window.kernel));
  const int64_t element_bytes = size_of(context.plan.type(step.inputs[0]));
  const double moving = memory_cycles(context.gpu, (step.inputs[0].count() + step.outputs[0].count()) * element_bytes);
  const double busy = std::max(moving, issue_cycles(context.gpu, step.outputs[0].count(), 3 * taps));
  candidates.push_back(single_launch("pool", precision_of(context.plan, step.inputs[0]), launch_gap_cycles + busy,
                                     [&, pool] { return make_pool(*pool, step, context); }));
}

}  // namespace kiln::cuda
