#include "base/error.h"
#include "base/files.h"
#include "cli/command.h"
#include "cli/findings.h"
#include "cli/terminal.h"
#include "kiln/ranges.h"

namespace kiln::cli {
namespace {

class DoctorCommand : public Command {
 public:
  void declare(Options& options) override {
    options.add("MODEL", "An ONNX file", model_);
    declare_doctor_options(options, options_, ranges_file_);
    options.add("--log FILE", "Explain a failed build's log, or its last lines; it also tells the release", log_);
    options.add_flag("--json", "Print JSON", json_);
  }

  int run() override {
    if (model_.empty() && log_.empty()) throw UsageError("there is nothing to examine", "give a MODEL, or --log FILE");
    const Diagnosis diagnosis = examine();
    if (json_) {
      const auto text_or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
      print_line(Json::object({{"findings", findings_json(diagnosis.findings)},
                               {"tensorrt", text_or_null(diagnosis.tensorrt)},
                               {"oldest_tensorrt", text_or_null(diagnosis.oldest_tensorrt)}})
                     .text());
    } else {
      print_findings(diagnosis.findings);
      print_line(escaped(verdict(diagnosis)));
      if (!model_.empty())
        print_line(
            fmt::format("The rules cover TensorRT {}, as far as its sources are public.", covered_tensorrt_releases()));
    }
    return has_errors(diagnosis.findings) ? exit_failure : 0;
  }

 private:
  Diagnosis examine() {
    Diagnosis logged = log_.empty() ? Diagnosis() : explain_log(read_file(log_).bytes);
    if (model_.empty()) return logged;
    if (options_.tensorrt.empty()) options_.tensorrt = logged.tensorrt;
    if (!ranges_file_.empty()) options_.ranges = read_ranges(ranges_file_);
    Diagnosis diagnosis = diagnose(model_, options_);
    diagnosis.findings.insert(diagnosis.findings.begin(), logged.findings.begin(), logged.findings.end());
    return diagnosis;
  }

  std::string verdict(const Diagnosis& diagnosis) const {
    std::string text =
        fmt::format("{}: {}", (model_.empty() ? log_ : model_).string(), count_findings(diagnosis.findings));
    if (!diagnosis.tensorrt.empty()) return fmt::format("{} with TensorRT {}.", text, diagnosis.tensorrt);
    if (model_.empty() || has_errors(diagnosis.findings)) return text + ".";
    if (diagnosis.oldest_tensorrt.empty())
      return text + ". No TensorRT takes it as it is; --tensorrt RELEASE says why.";
    return fmt::format("{}. The oldest TensorRT that should take it is {}.", text, diagnosis.oldest_tensorrt);
  }

  std::filesystem::path model_, log_, ranges_file_;
  DoctorOptions options_;
  bool json_ = false;
};

const Registered<DoctorCommand> doctor_command("doctor", "Say why TensorRT refuses an ONNX file, or what its log means",
                                               {"best.onnx --tensorrt 8.2", "best.onnx --jetpack 6",
                                                "--log trtexec.log"});

}  // namespace
}  // namespace kiln::cli
