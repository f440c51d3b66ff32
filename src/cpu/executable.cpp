#include "cpu/executable.h"

#include "cpu/conv/conv_layer.h"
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
      arena_(lay_out_arena(blueprint_.plan)),
      input_types_(types_of(blueprint_.plan, blueprint_.plan.inputs)),
      output_types_(types_of(blueprint_.plan, blueprint_.plan.outputs)) {
  const Plan& plan = blueprint_.plan;
  for (const Step& step : plan.steps) {
    LayerInfo& info = infos_.emplace_back(layer_info(plan, step));
    const std::vector<View> read = reads(step);
    info.precision = !read.empty() && plan.type(read[0]) == DataType::int8 ? "int8" : "fp32";
    if (const auto* conv = std::get_if<ConvStep>(&step.work)) {
      const Choice& choice = blueprint_.choices[layers_.size()];
      layers_.push_back(make_conv(plan, *conv, choice, machine, store));
      weight_bytes_ += WeightLayout(ConvProblem(plan, *conv), choice, machine).bytes();

    } else {
      layers_.push_back(make_layer(plan, step, machine));
    }
    info.tactic = layers_.back()->tactic();
    scratch_bytes_ = std::max(scratch_bytes_, layers_.back()->scratch_bytes());
  }
  for (const Buffer& buffer : plan.buffers) weight_bytes_ += buffer.kind == Buffer::Kind::constant ? buffer.bytes() : 0;
}

void CpuExecutable::run_layer(size_t index, const Workspace& workspace) const {
  try {
    layers_[index]->run(workspace);
  } catch (const Error& error) {
    const std::vector<std::string>& sources = blueprint_.plan.steps[index].sources;
    if (infos_[index].tactic == reference_tactic) throw;  // it has named its node
    throw Error(fmt::format("node \"{}\": {}", sources.empty() ? infos_[index].op : sources[0], error.what()),
                error.hint());
  }
}

}  // namespace kiln::cpu
