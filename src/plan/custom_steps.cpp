#include "plan/custom_steps.h"

#include "ops/custom.h"
#include "ops/movement.h"
#include "plan/formulas.h"
#include "plan/views.h"

namespace kiln {
namespace {

DataType plugin_type(DataType stored) { return is_narrow_float(stored) ? DataType::float32 : stored; }

bool suits_plugin(const Plan& plan, const View& view) {
  constexpr int64_t alignment = 16;
  const DataType type = plan.type(view);
  const Shape strides = dense_strides(view.shape);
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] != strides[axis]) return view.count() == 0;
  }
  return view.count() == 0 ||
         (plugin_type(type) == type && view.offset * static_cast<int64_t>(size_of(type)) % alignment == 0);
}

Step copy_step(const Plan& plan, const View& from, const View& to, const std::vector<std::string>& sources) {
  if (plan.type(from) == DataType::float64) return {OpStep{Reshape{to.shape}, {from}, {to}}, sources};
  FormulaBuilder builder;
  builder.load(from, plan.type(from));
  return {MapStep{std::move(builder).finish(to)}, sources};
}

}  // namespace

void make_custom_operands_dense(Plan& plan) {
  const auto replace = [&](View& view) {
    plan.buffers.push_back({.type = plugin_type(plan.type(view)), .shape = view.shape});
    return std::exchange(view, dense_view(static_cast<BufferId>(plan.buffers.size()) - 1, view.shape));
  };
  for (Step& step : std::exchange(plan.steps, {})) {
    std::vector<Step> after;
    if (auto* work = std::get_if<OpStep>(&step.work); work != nullptr && work->op.as<Custom>() != nullptr) {
      for (View& input : work->inputs) {
        if (suits_plugin(plan, input)) continue;
        const View given = replace(input);
        plan.steps.push_back(copy_step(plan, given, input, step.sources));
      }
      for (View& output : work->outputs) {
        if (suits_plugin(plan, output)) continue;
        const View wanted = replace(output);
        after.push_back(copy_step(plan, output, wanted, step.sources));
      }
    }
    plan.steps.push_back(std::move(step));
    plan.steps.insert(plan.steps.end(), after.begin(), after.end());
  }
}

const Custom* plugin_on_stream(const Step& step) {
  const auto* work = std::get_if<OpStep>(&step.work);
  const Custom* custom = work != nullptr ? work->op.as<Custom>() : nullptr;
  return custom != nullptr && custom->source->functions.run_cuda != nullptr ? custom : nullptr;
}

}  // namespace kiln
