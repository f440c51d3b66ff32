#include "cpu/layers/layers.h"
#include "ops/custom.h"
#include "plan/layer_info.h"

namespace kiln::cpu {
namespace {

class PluginLayer final : public Layer {
 public:
  PluginLayer(const Plan& plan, const OpStep& step, const Custom& op) : call_(op, operand_types(plan, step)) {
    for (const std::vector<View>* views : {&step.inputs, &step.outputs}) {
      for (const View& view : *views) {
        places_.emplace_back(view.buffer, view.offset * static_cast<int64_t>(size_of(plan.type(view))));
      }
    }
    scratch().add<void*>(std::ssize(places_));
  }

  std::string tactic() const override { return "plugin"; }

  void run(const Workspace& workspace) const override {
    const std::span addresses(part_at<void*>(workspace.workers[0].scratch, 0), places_.size());
    for (size_t i = 0; i < places_.size(); ++i) {
      addresses[i] = static_cast<char*>(workspace.bases[places_[i].first]) + places_[i].second;
    }
    call_.run_on_cpu(addresses);
  }

 private:
  CustomCall call_;
  std::vector<std::pair<BufferId, int64_t>> places_;
};

}  // namespace

LayerPtr make_plugin_layer(const Plan& plan, const OpStep& step, const Machine& /*machine*/) {
  const auto* op = step.op.as<Custom>();
  return op != nullptr ? std::make_shared<PluginLayer>(plan, step, *op) : nullptr;
}

}  // namespace kiln::cpu
