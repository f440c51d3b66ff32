#pragma once

#include <memory>

#include "repair/checker.h"

namespace kiln::repair {

using Rule = std::function<void(Checker&)>;

/// Finds and repairs faults until none is left that it can repair, since one fault can hide another.
class RepairLoop {
 public:
  /// `shapes` are as in ShapeHints::given.
  RepairLoop(onnx::Model model, Shapes shapes);

  /// Applies `rules`, in order, to a fixed point.
  void run(const std::vector<Rule>& rules);
  /// Goes on with a model that was changed elsewhere.
  void adopt(onnx::Model model);

  const ModelIndex& model() const { return *model_; }
  bool has_changed() const { return has_changed_; }
  /// Each `remedy` is the action that was taken.
  const std::vector<Finding>& repaired() const { return repaired_; }
  /// What the last run() could not repair.
  const std::vector<Finding>& remaining() const { return remaining_; }

 private:
  bool repair_once(const Rule& rule, std::vector<Finding>& left);

  ShapeHints hints_;
  std::unique_ptr<ModelIndex> model_;
  std::set<std::string> original_nodes_;
  std::vector<Finding> repaired_, remaining_;
  bool has_changed_ = false;
};

}  // namespace kiln::repair
