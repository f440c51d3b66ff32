#include "ops/gather.h"

#include <optional>

#include "cuda/tactics/support.h"
#include "ops/scatter.h"
#include "plan/views.h"

namespace kiln::cuda {
namespace {

/// A gather looks up some of the data's axes in the indices, and follows its result along the rest. So does a scatter,
/// with its updates for the result.
struct Lookup {
  View data, indices;  ///< as tracks of the result's shape
  View looked_up;      ///< those axes of the data
  int64_t index_step = 0;
};

/// The entries of `values` from `first` up to `last`, at `place` among `rank` zeros.
Shape placed(const Shape& values, int first, int last, int place, int rank) {
  Shape result(rank);
  std::copy(values.begin() + first, values.begin() + last, result.begin() + place);
  return result;
}

/// The result has the data's first `kept` axes, some of the indices', and the data's axes after `count` more.
Lookup run_lookup(const View& data, int kept, int count, View indices) {
  const int rank = indices.rank(), rest = kept + count;
  View track{data.buffer, data.offset, indices.shape,
             placed(data.strides, rest, data.rank(), rank - (data.rank() - rest), rank)};
  std::copy_n(data.strides.begin(), kept, track.strides.begin());
  std::vector<int> axes;
  for (int axis = kept; axis < rest; ++axis) axes.push_back(axis);
  return {track, std::move(indices), only_axes(data, axes)};
}

Lookup slice_lookup(const View& data, const View& indices, int axis, const Shape& result) {
  const Shape strides = placed(indices.strides, 0, indices.rank(), axis, static_cast<int>(result.size()));
  return run_lookup(data, axis, 1, {indices.buffer, indices.offset, result, strides});
}

Lookup tuple_lookup(const View& data, const View& indices, int batch_axes, const Shape& result) {
  const Shape strides = placed(indices.strides, 0, indices.rank() - 1, 0, static_cast<int>(result.size()));
  Lookup lookup = run_lookup(data, batch_axes, static_cast<int>(indices.shape.back()),
                             {indices.buffer, indices.offset, result, strides});
  lookup.index_step = indices.strides.back();
  return lookup;
}

Lookup element_lookup(const View& data, const View& indices, int axis) {
  return {held_along(data, {axis}, indices.shape), indices, only_axes(data, {axis})};
}

std::optional<Lookup> gather_lookup(const OpStep& step) {
  const Shape& result = step.outputs[0].shape;
  if (const auto* op = step.op.as<Gather>()) return slice_lookup(step.inputs[0], step.inputs[1], op->axis, result);
  if (const auto* op = step.op.as<GatherND>())
    return tuple_lookup(step.inputs[0], step.inputs[1], op->batch_axes, result);
  if (const auto* op = step.op.as<GatherElements>()) return element_lookup(step.inputs[0], step.inputs[1], op->axis);
  return std::nullopt;
}

/// Into a row-major array of the data's shape. Merges that do arithmetic depend on their order, and stay on the host.
std::optional<Lookup> scatter_lookup(const OpStep& step) {
  const View claims = dense_view(-1, step.outputs[0].shape);
  if (const auto* op = step.op.as<ScatterND>(); op != nullptr && op->merge == Merge::replace) {
    return tuple_lookup(claims, step.inputs[1], 0, step.inputs[2].shape);
  }
  if (const auto* op = step.op.as<ScatterElements>(); op != nullptr && op->merge == Merge::replace) {
    return element_lookup(claims, step.inputs[1], op->axis);
  }
  return std::nullopt;
}

/// What look_up.cuh needs.
void add_lookup(const Lookup& lookup, KernelBuilder& kernel) {
  std::string visits;
  for (int i = 0; i < lookup.looked_up.rank(); ++i) {
    visits += fmt::format("  visit({}, {}, ", i, kernel.size(fmt::format("size{}", i), lookup.looked_up.shape[i]));
    visits += kernel.size(fmt::format("stride{}", i), lookup.looked_up.strides[i]) + ");\n";
  }
  kernel.code(fmt::format("template <class Visit> DEVICE void for_each_axis(const Args& args, Visit visit) {{\n{}}}\n",
                          visits));
  kernel.pointer("indices", lookup.indices);
  kernel.size("index_step", lookup.index_step);
  kernel.status();
}

LaunchSpec make_gather(const Lookup& lookup, const View& output, const StepContext& context) {
  KernelBuilder kernel(context);
  add_lookup(lookup, kernel);
  const auto aligned = [&](int width) { return is_aligned(lookup.looked_up, width); };
  return kernel.finish("gather.cuh", add_output_walk({output, lookup.data, lookup.indices}, kernel, aligned));
}

std::vector<LaunchSpec> make_scatter(const Lookup& lookup, const OpStep& step, const StepContext& context) {
  const View &data = step.inputs[0], &updates = step.inputs[2], &output = step.outputs[0];
  const View update_order = dense_view(-1, updates.shape);
  KernelBuilder claim(context), merge(context);
  for (KernelBuilder* kernel : {&claim, &merge}) {
    kernel->workspace("claims", "int", 0, output.count() * int64_t{sizeof(int32_t)});
  }
  add_lookup(lookup, claim);
  Walk({update_order, lookup.data, lookup.indices}).write("update", claim);

  Walk({update_order, updates}).write("update", merge);
  Walk({output, data, dense_view(-1, output.shape)}).write("element", merge);
  merge.pointer("input", data);
  merge.pointer("updates", updates);
  merge.pointer("output", output);
  return {clear_counters(output.count(), context),
          claim.finish("scatter_claim.cuh", thread_for_each(updates.count(), claim)),
          merge.finish("scatter_merge.cuh", thread_for_each(output.count(), merge))};
}

}  // namespace

void offer_indexing(const OpStep& step, const StepContext& context, Candidates& candidates) {
  if (step.outputs.empty()) return;
  const std::string precision = precision_of(context.plan, step.outputs[0]);
  if (const std::optional<Lookup> lookup = gather_lookup(step)) {
    candidates.push_back(single_launch("gather", precision, 2 * load_cycles,
                                       [&, lookup] { return make_gather(*lookup, step.outputs[0], context); }));
  }
  if (const std::optional<Lookup> lookup = scatter_lookup(step)) {
    const auto make = [&, lookup] { return make_scatter(*lookup, step, context); };
    candidates.push_back({.name = "scatter", .precision = precision, .make = make, .family = "scatter"});
  }
}

}  // namespace kiln::cuda
