#include "cpu/executable.h"

#include "cpu/conv/chain.h"
#include "cpu/heads/layers.h"
#include "cpu/layers/layers.h"
#include "plan/layer_info.h"
#include "plan/reference.h"

namespace kiln::cpu {
namespace {

constexpr std::string_view reference_tactic = "reference";

class ReferenceLayer final : public Layer {
 public:
  ReferenceLayer(const Plan& plan, const Step& step) : plan_(plan), step_(step) {}

  std::string tactic() const override { return std::string(reference_tactic); }
  void run(const Workspace& workspace) const override { run_reference(plan_, step_, workspace.bases); }

 private:
  const Plan& plan_;
  const Step& step_;
};

bool has_elements(const std::vector<View>& views) {
  return !views.empty() && std::all_of(views.begin(), views.end(), [](const View& view) { return view.count() > 0; });
}

std::vector<TensorType> types_of(const Plan& plan, const std::vector<BufferId>& ports) {
  std::vector<TensorType> types;
  types.reserve(ports.size());
  for (const BufferId id : ports) types.push_back({plan.buffers[id].type, plan.buffers[id].shape});
  return types;
}

std::string step_precision(const Plan& plan, const Step& step) {
  const std::vector<View> read = reads(step);
  const DataType type = read.empty() ? DataType::float32 : plan.type(read[0]);
  const auto* conv = std::get_if<ConvStep>(&step.work);
  if (type == DataType::int8) return "int8";
  return type == DataType::bfloat16 && conv != nullptr && conv->operand == DataType::bfloat16 ? "bf16" : "fp32";
}

}  // namespace

LayerPtr make_layer(const Plan& plan, const Step& step, const Machine& machine) {
  if (const auto* map = std::get_if<MapStep>(&step.work)) return make_map(plan, *map, machine);
  if (const auto& other = std::get<OpStep>(step.work); has_elements(other.inputs) && has_elements(writes(step))) {
    for (const auto make :
         {make_blend, make_lines, make_normalize, make_matmul, make_attention, make_deformable_attention, make_gather,
          make_ranking, make_nms, make_head_layer, make_plugin_layer}) {
      if (LayerPtr layer = make(plan, other, machine)) return layer;
    }
  }
  return std::make_shared<ReferenceLayer>(plan, step);
}

CpuExecutable::CpuExecutable(Blueprint blueprint, const Machine& machine, WeightStore& store)
    : blueprint_(std::move(blueprint)),
      input_types_(types_of(blueprint_.plan, blueprint_.plan.inputs)),
      output_types_(types_of(blueprint_.plan, blueprint_.plan.outputs)) {
  const Plan& plan = blueprint_.plan;
  std::vector<ConvLayerPtr> convs(plan.steps.size());
  for (size_t step = 0; step < convs.size(); ++step) {
    const auto* conv = std::get_if<ConvStep>(&plan.steps[step].work);
    if (conv == nullptr) continue;
    convs[step] = make_conv(plan, *conv, blueprint_.choices[step], machine, store);
    weight_bytes_ += convs[step]->weight_bytes();
  }
  for (const Buffer& buffer : plan.buffers) weight_bytes_ += buffer.kind == Buffer::Kind::constant ? buffer.bytes() : 0;

  constexpr int64_t cached_bytes = 512 << 10;  // a thread's share of a smaller result stays in its cache anyway
  std::vector<Access> touched;
  for (Group& group : find_chains(plan, convs, cached_bytes * machine.threads)) {
    const int first = first_steps_.emplace_back(group.steps[0]);
    const Step& step = plan.steps[first];
    const bool is_chain = group.steps.size() > 1;
    layers_.push_back(is_chain       ? make_chain(plan, group, convs, machine)
                      : convs[first] ? convs[first]
                                     : make_layer(plan, step, machine));
    LayerInfo& info = infos_.emplace_back(is_chain ? layer_info(plan, group) : layer_info(plan, step));
    info.tactic = layers_.back()->tactic();
    const bool has_halves =
        std::ranges::any_of(group.steps, [&](int i) { return blueprint_.choices[i].products == Products::halves; });
    info.precision = has_halves ? "fp16" : step_precision(plan, plan.steps[group.steps.back()]);
    scratch_bytes_ = std::max(scratch_bytes_, layers_.back()->scratch_bytes());
    touched.push_back(std::move(group.access));
  }

  // Two threads lose too little at a barrier to pay for the larger arena that branches need.
  const bool is_concurrent = machine.threads > 2;
  arena_ = lay_out_arena(plan.buffers, touched, {.concurrent = is_concurrent});
  if (is_concurrent) jobs_ = make_jobs(layers_, arena_.follows);
}

void CpuExecutable::run(const Workspace& workspace, Scheduler& scheduler) const {
  if (jobs_.empty()) {
    for (size_t layer = 0; layer < layers_.size(); ++layer) run_layer(layer, workspace);
  } else if (const LayerFault fault = scheduler.run(jobs_, layers_, workspace); fault.error) {
    fail_in(fault);
  }
}

void CpuExecutable::run_layer(size_t index, const Workspace& workspace) const {
  try {
    layers_[index]->run(workspace);
  } catch (const Error&) {
    fail_in({index, std::current_exception()});
  }
}

void CpuExecutable::fail_in(const LayerFault& fault) const {
  try {
    std::rethrow_exception(fault.error);
  } catch (const Error& error) {
    const LayerInfo& info = infos_[fault.layer];
    if (info.tactic == reference_tactic) throw;  // it has named its node
    const std::vector<std::string>& sources = blueprint_.plan.steps[first_steps_[fault.layer]].sources;
    throw Error(fmt::format("node \"{}\": {}", sources.empty() ? info.op : sources[0], error.what()), error.hint());
  }
}

}  // namespace kiln::cpu
