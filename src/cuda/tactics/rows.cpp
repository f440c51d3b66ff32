#include <bit>
#include <optional>

#include "cuda/codegen/epilogue.h"
#include "cuda/tactics/support.h"
#include "ops/reduce.h"
#include "ops/support.h"
#include "plan/views.h"

namespace kiln::cuda {
namespace {

/// An operator that combines the elements of rows, which run along `axes`.
struct RowWork {
  std::string name;  ///< also that of its function in rows.cuh
  std::vector<int> axes;
  std::string arguments;  ///< the function's template arguments
  bool writes_rows = false;
};

std::optional<RowWork> row_work_of(const Op& op) {
  if (const auto* reduce = op.as<Reduce>()) {
    return RowWork{"reduce", reduce->axes, fmt::format("<{}>", static_cast<int>(reduce->kind))};
  }
  if (const auto* arg = op.as<ArgExtreme>()) {
    return RowWork{"arg_extreme", {arg->axis}, fmt::format("<{}, {}>", arg->largest, arg->last)};
  }
  if (const auto* softmax = op.as<Softmax>()) {
    return RowWork{"softmax", {softmax->axis}, fmt::format("<{}>", softmax->log), true};
  }
  if (const auto* mean = op.as<SoftmaxMean>()) return RowWork{"softmax_mean", {mean->axis}};
  if (const auto* normalize = op.as<Normalize>()) return RowWork{"normalize", normalize->axes, "", true};
  return std::nullopt;
}

/// Where the step has stores, a view whose offset counts the rows.
View output_of(const OpStep& step) {
  if (step.stores.empty()) return step.outputs[0];
  const Shape& shape = step.inputs[0].shape;
  return held_along(dense_view(-1, with_size(shape, step.inputs[0].rank() - 1, 1)), {step.inputs[0].rank() - 1}, shape);
}

/// Track 0 is the input and track 1 the output.
struct RowWalks {
  RowWalks(const RowWork& work, const View& input, const View& output)
      : rows(along(other_axes(input.rank(), work.axes), input, output)),
        items(along(work.axes, input, work.writes_rows ? output : held_along(output, work.axes, input.shape))),
        writes_rows(work.writes_rows) {}

  static Walk along(const std::vector<int>& axes, const View& input, const View& output) {
    return Walk({only_axes(input, axes), only_axes(output, axes)});
  }

  bool packs(size_t track, int width) const {
    return items.packs(track, width) && is_aligned(rows.tracks()[track], width);
  }
  bool packs(int width) const { return packs(0, width) && (!writes_rows || packs(1, width)); }

  Walk rows, items;
  bool writes_rows;
};

struct RowConfig {
  int lanes;   ///< threads that share a row
  bool along;  ///< whether they are neighbours; otherwise neighbours take neighbouring rows
  int threads;
};

std::string_view number_type(DataType type) {
  if (is_float(type)) return "float";
  return type == DataType::uint64 ? "uint64_t" : "int64_t";
}

LaunchSpec make_rows(const RowWork& work, const RowConfig& config, const OpStep& step, const StepContext& context) {
  KernelBuilder kernel(context);
  const View& input = step.inputs[0];
  RowWalks walks(work, input, output_of(step));
  const int widest = std::min(most_packed(context.plan, {input}), 8);
  const int width = add_width(kernel, widest, [&](int tried) {
    return step.stores.empty() ? walks.packs(tried) : walks.packs(0, tried) && stores_packs(step);
  });
  walks.items.step_by(width);
  // A LayerNorm's row is best read once.
  const int64_t lane_items =
      context.dynamic || step.stores.empty() ? 0 : ceil_div(walks.items.count(), config.lanes) * width;
  kernel.constant("KEPT_ITEMS", lane_items > 0 && lane_items <= 32 ? lane_items : 16);
  walks.rows.write("row", kernel);
  walks.items.write("item", kernel);
  kernel.pointer("input", input);
  if (step.stores.empty()) kernel.pointer("output", step.outputs[0]);
  if (!step.stores.empty()) add_stores(step, kernel);
  kernel.alias("Input", device_type(context.plan.type(input)));
  kernel.alias("Number", number_type(context.plan.type(input)));
  kernel.constant("LANES", config.lanes);
  kernel.constant("ALONG", config.along ? 1 : 0);
  kernel.constant("THREADS", config.threads);

  std::string extra;
  if (const auto* normalize = step.op.as<Normalize>()) extra = ", " + kernel.real("epsilon", normalize->epsilon);
  if (step.inputs.size() > 1) {
    add_view(kernel, "values", step.inputs[1]);
    extra = ", values(args)";
  }
  kernel.code(
      fmt::format("#include \"row_functions.cuh\"\n"
                  "template <int V> DEVICE void finish(const Args& args, const Row<V>& row) {{ {}{}(row{}); }}\n",
                  work.name, work.arguments, extra));
  const int64_t blocks = ceil_div(walks.rows.count(), config.threads / config.lanes);
  return kernel.finish("rows.cuh", {.grid = {blocks, 1, 1}, .threads = config.threads});
}

double estimated_cycles(const RowWalks& walks, const RowConfig& config, const Gpu& gpu) {
  constexpr double item_instructions = 10, round_instructions = 12, round_cycles = 60, items_in_flight = 16;
  const auto items = static_cast<double>(ceil_div(walks.items.count(), config.lanes));
  const auto rounds = static_cast<double>(std::bit_width(static_cast<unsigned>(config.lanes)));
  const bool scattered = config.along && config.lanes < 8 && items > items_in_flight;
  const double instructions = items * item_instructions * (scattered ? 4 : 1) + rounds * round_instructions;
  return load_cycles * items / items_in_flight + rounds * round_cycles +
         issue_cycles(gpu, walks.rows.count() * config.lanes, instructions);
}

}  // namespace

void offer_rows(const OpStep& step, const StepContext& context, Candidates& candidates) {
  const std::optional<RowWork> work = row_work_of(step.op);
  if (!work) return;
  const RowWalks walks(*work, step.inputs[0], output_of(step));
  const bool along = walks.rows.count() == 1 || !step.stores.empty() ||
                     std::abs(walks.items.inner_stride(0)) <= std::abs(walks.rows.inner_stride(0));
  static constexpr RowConfig configs[] = {{1, true, 128},  {4, true, 128},   {8, true, 128},     {16, true, 128},
                                          {32, true, 128}, {256, true, 256}, {1024, true, 1024}, {1, false, 128},
                                          {8, false, 256}, {32, false, 256}, {128, false, 1024}};
  for (const RowConfig& config : configs) {
    if (config.along != along || (!context.dynamic && config.lanes > walks.items.count())) continue;
    candidates.push_back(single_launch(fmt::format("{} {} {}", work->name, along ? "along" : "across", config.lanes),
                                       precision_of(context.plan, step.inputs[0]),
                                       estimated_cycles(walks, config, context.gpu),
                                       [&, work] { return make_rows(*work, config, step, context); }));
  }
}

}  // namespace kiln::cuda
