#include "repair/repair_loop.h"

namespace kiln::repair {
namespace {

/// Far more than any chain of faults that hide each other.
constexpr int most_rounds = 2000;

int64_t declared_batch(const onnx::Model& model) {
  for (const onnx::ValueInfo& input : onnx::required_inputs(model.graph)) {
    if (input.shape && input.shape->size() > 1) return std::max<int64_t>(input.shape->front().size, 1);
  }
  return 1;
}

}  // namespace

RepairLoop::RepairLoop(onnx::Model model, Shapes shapes) : hints_{std::move(shapes), declared_batch(model)} {
  model_ = std::make_unique<ModelIndex>(std::move(model), hints_);
  for (const Node* node : model_->nodes()) original_nodes_.insert(node->label());
}

void RepairLoop::adopt(onnx::Model model) {
  model_ = std::make_unique<ModelIndex>(std::move(model), hints_);
  has_changed_ = true;
}

bool RepairLoop::repair_once(const Rule& rule, std::vector<Finding>& left) {
  std::deque<Fault> faults;
  Checker checker{*model_, faults};
  rule(checker);
  Editor editor(*model_);
  bool has_repaired = false;
  left.clear();
  for (Fault& fault : faults) {
    Finding& finding = fault.finding;
    if (fault.repair) {
      try {
        editor.move_to(fault.node);
        fault.repair(editor);
        finding.repairable = has_repaired = true;
        finding.remedy = fault.action;
      } catch (const Error& refusal) {
        finding.message += fmt::format("; no repair is certain, since {}", refusal.what());
      }
    }
    if (!finding.repairable) {
      left.push_back(std::move(finding));
    } else if (fault.node == nullptr || original_nodes_.contains(finding.node)) {
      // Faults in the nodes that an earlier repair added are not reported: the user never saw those nodes.
      repaired_.push_back(std::move(finding));
    }
  }
  if (has_repaired) adopt(editor.result());
  return has_repaired;
}

void RepairLoop::run(const std::vector<Rule>& rules) {
  int rounds = 0;
  for (int rounds_before = -1; rounds != rounds_before;) {
    rounds_before = rounds;
    remaining_.clear();
    for (const Rule& rule : rules) {
      std::vector<Finding> left;
      while (repair_once(rule, left)) {
        if (++rounds < most_rounds) continue;
        throw Error("a fault comes back after each repair, so the model is probably malformed",
                    "check it with onnx.checker, and export it again");
      }
      remaining_.insert(remaining_.end(), left.begin(), left.end());
    }
  }
}

}  // namespace kiln::repair
