// A head whose class count is not that of the names in the metadata.

#include "doctor/fault.h"
#include "doctor/head.h"
#include "doctor/nms.h"

namespace kiln::doctor {
namespace {

/// Nothing where the outputs do not tell.
std::optional<int64_t> class_count(const Patient& patient) {
  for (const Node* node : patient.nodes()) {
    const KnownTensor* scores = plugin_form(*node) ? find_tensor(patient.trial(), node->inputs[1]) : nullptr;
    if (scores != nullptr && scores->type.rank() > 2) return scores->type.shape[2];
  }
  const std::string task = metadata_of(patient.model(), "task");
  if (task == "pose" || patient.model().graph.outputs.empty()) return std::nullopt;
  if (task == "classify") {
    const KnownTensor* scores = find_tensor(patient.trial(), patient.model().graph.outputs.at(0).name);
    return scores != nullptr && scores->type.rank() == 2 ? std::optional(scores->type.shape[1]) : std::nullopt;
  }
  try {
    return recognise_head(patient, "auto").score_count();
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

void find_wrong_class_count(Exam& exam) {
  const int64_t names = class_name_count(exam.patient.model());
  const std::optional<int64_t> classes =
      names > 0 && !exam.patient.model().graph.outputs.empty() ? class_count(exam.patient) : std::nullopt;
  if (!classes || *classes == names) return;
  exam.report("class-count", Severity::warning, nullptr,
              fmt::format("the head scores {} classes, and the metadata names {}", *classes, names))
      .remedy(fmt::format(
          "size your program's buffers for {} classes, and ignore those that were never trained; or train a head of {}",
          *classes, names));
}

}  // namespace kiln::doctor
