#include "doctor/treatment.h"

namespace kiln::doctor {
namespace {

/// Far more than any chain of faults that hide each other.
constexpr int most_turns = 2000;

int64_t declared_batch(const onnx::Model& model) {
  for (const onnx::ValueInfo& input : onnx::required_inputs(model.graph)) {
    if (input.shape && input.shape->size() > 1) return std::max<int64_t>(input.shape->front().size, 1);
  }
  return 1;
}

}  // namespace

Treatment::Treatment(onnx::Model model, FixOptions options)
    : options_(std::move(options)),
      trial_options_{options_.shapes, declared_batch(model)},
      release_(release_of(options_)) {
  patient_ = std::make_unique<Patient>(std::move(model), trial_options_);
  for (const Node* node : patient_->nodes()) original_nodes_.insert(node->label());
}

void Treatment::adopt(onnx::Model model) {
  patient_ = std::make_unique<Patient>(std::move(model), trial_options_);
  has_changed_ = true;
}

bool Treatment::repair_once(Finder finder, std::vector<Finding>& left) {
  Exam exam{*patient_, options_, release_};
  finder(exam);
  Editor editor(*patient_);
  bool has_repaired = false;
  left.clear();
  for (Fault& fault : exam.faults) {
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
      // Faults in the nodes that an earlier repair added are no news to the user.
      repaired_.push_back(std::move(finding));
    }
  }
  if (has_repaired) adopt(editor.result());
  return has_repaired;
}

void Treatment::run(std::span<const Finder> finders) {
  int turns = 0;
  for (int turns_before = -1; turns != turns_before;) {
    turns_before = turns;
    remaining_.clear();
    for (const Finder finder : finders) {
      std::vector<Finding> left;
      while (repair_once(finder, left)) {
        if (++turns < most_turns) continue;
        throw Error("a fault comes back after each repair, so the model is probably malformed",
                    "check it with onnx.checker, and export it again");
      }
      remaining_.insert(remaining_.end(), left.begin(), left.end());
    }
  }
}

bool Treatment::has_error(std::span<const Finder> finders, Release release) const {
  Exam exam{*patient_, options_, release};
  return std::any_of(finders.begin(), finders.end(), [&](Finder finder) {
    finder(exam);
    return std::any_of(exam.faults.begin(), exam.faults.end(),
                       [](const Fault& fault) { return fault.finding.severity == Severity::error; });
  });
}

}  // namespace kiln::doctor
