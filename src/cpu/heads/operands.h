#pragma once

#include "cpu/layer.h"
#include "ops/heads/operand.h"
#include "plan/plan.h"

namespace kiln::cpu {

/// A step's inputs or outputs, as operands once their buffers have addresses.
class StepOperands {
 public:
  static constexpr size_t most = 8;

  StepOperands(const Plan& plan, const std::vector<View>& views) : views_(views) {
    KILN_ASSERT(views.size() <= most);
    for (size_t i = 0; i < views.size(); ++i)
      operands_[i] = {nullptr, plan.type(views[i]), views[i].shape, views[i].strides};
  }

  size_t size() const { return views_.size(); }
  std::array<Operand, most> at(Bases bases) const {
    std::array<Operand, most> bound = operands_;
    for (size_t i = 0; i < views_.size(); ++i) {
      bound[i].data =
          static_cast<char*>(bases[views_[i].buffer]) + views_[i].offset * static_cast<int64_t>(size_of(bound[i].type));
    }
    return bound;
  }

 private:
  std::vector<View> views_;
  std::array<Operand, most> operands_;
};

}  // namespace kiln::cpu
