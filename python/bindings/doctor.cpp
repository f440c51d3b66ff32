#include "kiln/doctor.h"

#include "options.h"

namespace kiln::python {
namespace {

void read_doctor_options(const Keywords& keywords, DoctorOptions& options) {
  std::optional<std::string> jetpack;
  keywords.read("jetpack", jetpack);
  keywords.read("tensorrt", options.tensorrt);
  keywords.read("shape", options.shapes);
  keywords.read("ranges", options.ranges);
  if (jetpack && !options.tensorrt.empty()) fail_type("give tensorrt or jetpack, not both");
  if (jetpack) options.tensorrt = tensorrt_of_jetpack(*jetpack);
}

nb::list finding_fields(const std::vector<Finding>& findings) {
  return list_of(findings, [](const Finding& finding) {
    return nb::make_tuple(finding.code, text(name_of(finding.severity)), text(finding.node), text(finding.message),
                          text(finding.tensorrt_message), text(finding.remedy), finding.repairable);
  });
}

nb::list diagnose_file(const std::filesystem::path& model, const nb::dict& keywords) {
  DoctorOptions options;
  read_doctor_options(Keywords(keywords), options);
  return finding_fields(without_gil([&] { return diagnose(model, options); }).findings);
}

nb::tuple fix_file(const std::filesystem::path& model, const std::filesystem::path& fixed, const nb::dict& dict) {
  const Keywords keywords(dict);
  FixOptions options;
  read_doctor_options(keywords, options);
  keywords.read("outputs", options.outputs);
  keywords.read("dynamic_batch", options.dynamic_batch);
  keywords.read("compare", options.compare);
  options.nms_form = keywords.choice<NmsForm>("nms_form");
  if (const nb::object nms = keywords.get("nms"); !nms.is_none()) {
    options.nms = nms_options(Keywords(nms));
    options.nms_form = options.nms_form.value_or(NmsForm::efficient);
  }
  const FixReport report = without_gil([&] { return fix(model, fixed, options); });
  return nb::make_tuple(finding_fields(report.repaired), finding_fields(report.remaining),
                        list_of(report.comparisons, [](const Comparison& each) { return each.largest_difference; }));
}

}  // namespace

void bind_doctor(nb::module_& module) {
  module.def("diagnose", diagnose_file);
  module.def("fix", fix_file);
}

}  // namespace kiln::python
