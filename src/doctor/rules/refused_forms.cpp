// Holds every node to the tables of forms/.

#include "doctor/forms/form.h"
#include "doctor/limits.h"

namespace kiln::doctor {
namespace {

/// Calls `offer` for each fault that it reports.
void check_forms(ReleaseChecker& checker, std::span<const Form> forms,
                 const std::function<void(Fault&, const Form&)>& offer) {
  for (const Form& form : forms) {
    if (!checker.is_within(form.releases)) continue;
    for (const Node* node : checker.model.nodes()) {
      if (!is(node, form.op_types) || !form.applies(checker.model, *node)) continue;
      const std::string message =
          fmt::format(fmt::runtime(form.outcome.sentence), checker.tensorrt(), node->op_type, form.what);
      Fault& fault = checker.report(std::string(form.outcome.code), form.outcome.severity, node, message)
                         .tensorrt_logs(std::string(form.tensorrt_message))
                         .remedy(with_later_release(form.remedy, form.releases));
      offer(fault, form);
    }
  }
}

}  // namespace

void offer_repair(Fault& fault, const ModelIndex& model, const NodeRepair& repair) {
  const Node* node = fault.node;
  const Tensor value = node->outputs.size() == 1 && !is(node, "Constant") ? model.folded(node->outputs[0]) : Tensor();
  if (!value && !repair.apply) return;
  fault.repaired_by(
      std::string(value ? "fold it into a constant" : repair.action), [node, value, repair](Editor& editor) {
        if (editor.has_changed(*node)) fail("another repair of the node comes first");
        value ? editor.replace(*node, {editor.constant(value, node->outputs[0])}) : repair.apply(editor, *node);
      });
}

std::string with_later_release(std::string_view remedy, Releases releases) {
  if (remedy.empty()) remedy = "avoid this form in the model's code";
  return releases.has_end() ? fmt::format("{}, or use TensorRT {} or later", remedy, releases.end.name())
                            : std::string(remedy);
}

void find_refused_forms(ReleaseChecker& checker) {
  const auto offer = [&](Fault& fault, const Form& form) { offer_repair(fault, checker.model, form.repair); };
  check_forms(checker, resize_forms(), offer);
  check_forms(checker, miscomputed_forms(), offer);
  check_forms(checker, refused_forms(), offer);
}

void find_newer_opset(ReleaseChecker& checker) {
  check_forms(checker, opset_forms(), [](Fault& fault, const Form& form) {
    fault.repaired_by(std::string(form.repair.action),
                      [&form, node = fault.node](Editor& editor) { form.repair.apply(editor, *node); });
  });
}

std::vector<Limit> form_limits() {
  std::vector<Limit> limits;
  for (const std::span<const Form> table : {miscomputed_forms(), refused_forms(), resize_forms(), opset_forms()}) {
    for (const Form& form : table)
      limits.push_back({form.op_types, std::string(form.what), form.releases, form.outcome.code, form.repair.action});
  }
  return limits;
}

}  // namespace kiln::doctor
