#include "repair/checker.h"

namespace kiln::repair {

Fault& Fault::tensorrt_logs(std::string message) {
  finding.tensorrt_message = std::move(message);
  return *this;
}

Fault& Fault::remedy(std::string text) {
  finding.remedy = std::move(text);
  return *this;
}

Fault& Fault::repaired_by(std::string what, Repair how) {
  action = std::move(what);
  repair = std::move(how);
  return *this;
}

Fault& Checker::report(std::string code, Severity severity, const Node* node, std::string message) {
  Finding finding{.code = std::move(code),
                  .severity = severity,
                  .node = node != nullptr ? node->label() : "",
                  .message = std::move(message)};
  return faults.emplace_back(Fault{.finding = std::move(finding), .node = node});
}

}  // namespace kiln::repair

std::string_view kiln::name_of(Severity severity) {
  return severity == Severity::error ? "error" : severity == Severity::warning ? "warning" : "note";
}
