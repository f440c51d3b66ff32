#include "ops/resample.h"

#include <algorithm>

#include "cuda/tactics/support.h"
#include "ops/roi_align.h"

namespace kiln::cuda {
namespace {

/// Whether moving along `axes` keeps a pack of `width` aligned.
bool steps_aligned(const View& input, const std::vector<int>& axes, int width) {
  return is_aligned(only_axes(input, axes), width);
}

LaunchSpec make_resample(const Resample& op, const OpStep& step, const StepContext& context) {
  KernelBuilder kernel(context);
  const View &input = step.inputs[0], &output = step.outputs[0];
  std::vector<int> axes;
  for (const AxisTaps& table : op.axes) axes.push_back(table.axis);
  std::vector<View> tracks{output, held_along(input, axes, output.shape)};
  std::string tables = "struct Table { const int* indices; const float* weights; Offset taps, stride; };\n";
  bool only_moves = true;
  for (size_t i = 0; i < axes.size(); ++i) {
    const AxisTaps& table = op.axes[i];
    const int64_t taps = table.indices.shape()[1];
    only_moves &= taps == 1;
    tracks.push_back(coordinate_track(output.shape, table.axis, taps));
    // The order of Args follows the order of these calls, which one call's arguments would leave open.
    std::string members = kernel.pointer(fmt::format("indices{}", i), table.indices);
    members += ", " + kernel.pointer(fmt::format("weights{}", i), table.weights);
    members += ", " + kernel.size(fmt::format("taps{}", i), taps);
    members += ", " + kernel.size(fmt::format("stride{}", i), input.strides[table.axis]);
    tables += fmt::format("DEVICE Table table(const Args& args, Int<{}>) {{ return {{{}}}; }}\n", i, members);
  }
  kernel.code(tables);
  kernel.constant("AXES", std::ssize(axes));
  kernel.constant("ONLY_MOVES", only_moves ? 1 : 0);
  const auto aligned = [&](int width) { return steps_aligned(input, axes, width); };
  return kernel.finish("resample.cuh", add_output_walk(tracks, kernel, aligned));
}

LaunchSpec make_grid_sample(const GridSample& op, const OpStep& step, const StepContext& context) {
  KernelBuilder kernel(context);
  const View &input = step.inputs[0], &grid = step.inputs[1], &output = step.outputs[0];
  const std::vector<int> axes = other_axes(input.rank(), {0, 1});
  View points{.buffer = grid.buffer, .offset = grid.offset, .shape = output.shape, .strides = grid.strides};
  points.strides.pop_back();
  points.strides.insert(points.strides.begin() + 1, 0);

  std::string sizes;
  for (const int axis : axes) sizes += kernel.size(fmt::format("size{}", axis), input.shape[axis]) + ", ";
  kernel.code(fmt::format(
      "#include \"walk.cuh\"\nDEVICE Offsets<AXES> sizes(const Args& args) {{ return {{{{{}}}}}; }}\n", sizes));
  add_view(kernel, "picture", only_axes(input, axes));
  kernel.pointer("grid", grid);
  kernel.size("grid_step", grid.strides.back());
  kernel.constant("AXES", std::ssize(axes));
  kernel.constant("MODE", static_cast<int>(op.mode));
  kernel.constant("PADDING", static_cast<int>(op.padding));
  kernel.constant("ALIGN_CORNERS", op.align_corners ? 1 : 0);
  const auto aligned = [&](int width) { return steps_aligned(input, axes, width); };
  return kernel.finish("grid_sample.cuh",
                       add_output_walk({output, held_along(input, axes, output.shape), points}, kernel, aligned));
}

LaunchSpec make_roi_align(const RoiAlign& op, const OpStep& step, const StepContext& context) {
  KernelBuilder kernel(context);
  const View &input = step.inputs[0], &output = step.outputs[0];
  const std::vector<int> axes{0, 2, 3};
  std::vector<View> tracks{output, held_along(input, axes, output.shape)};
  for (const int axis : axes) tracks.push_back(coordinate_track(output.shape, axis));
  add_view(kernel, "pictures", only_axes(input, axes));
  add_view(kernel, "regions", step.inputs[1]);
  add_view(kernel, "owners", step.inputs[2]);
  kernel.size("batch", input.shape[0]);
  kernel.size("height", input.shape[2]);
  kernel.size("width", input.shape[3]);
  kernel.real("scale", op.scale);
  kernel.constant("CELL_ROWS", op.height);
  kernel.constant("CELL_COLUMNS", op.width);
  kernel.constant("SAMPLES", op.samples);
  kernel.constant("HALF_PIXEL", op.half_pixel ? 1 : 0);
  kernel.constant("TAKES_MAXIMUM", op.takes_maximum ? 1 : 0);
  kernel.constant("COMPARES_SAMPLES", op.compares_samples ? 1 : 0);
  kernel.constant("CLAMPS", op.clamps ? 1 : 0);
  kernel.real("sample_offset", op.sample_offset);
  kernel.status();
  const auto aligned = [&](int width) { return steps_aligned(input, axes, width); };
  return kernel.finish("roi_align.cuh", add_output_walk(tracks, kernel, aligned));
}

}  // namespace

void offer_resample(const OpStep& step, const StepContext& context, Candidates& candidates) {
  if (const auto* op = step.op.as<Resample>()) {
    candidates.push_back(single_launch("resample", precision_of(context.plan, step.inputs[0]), load_cycles,
                                       [&, op] { return make_resample(*op, step, context); }));
  } else if (const auto* sample = step.op.as<GridSample>()) {
    candidates.push_back(single_launch("grid-sample", precision_of(context.plan, step.inputs[0]), load_cycles,
                                       [&, sample] { return make_grid_sample(*sample, step, context); }));
  } else if (const auto* align = step.op.as<RoiAlign>(); align != nullptr && step.inputs[2].rank() == 1) {
    candidates.push_back(single_launch("roi-align", precision_of(context.plan, step.inputs[0]), load_cycles,
                                       [&, align] { return make_roi_align(*align, step, context); }));
  }
}

}  // namespace kiln::cuda
