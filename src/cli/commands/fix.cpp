#include "base/files.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/findings.h"
#include "cli/spelling.h"
#include "cli/terminal.h"
#include "kiln/ranges.h"
#include "onnx/file.h"

namespace kiln::cli {
namespace {

Json comparisons_json(const std::vector<Comparison>& comparisons) {
  std::vector<Json> items;
  for (const Comparison& comparison : comparisons) {
    const Json::Members shapes(comparison.shapes.begin(), comparison.shapes.end());
    items.push_back(Json::object({{"shapes", Json::object(shapes)},
                                  {"largest_difference", comparison.largest_difference},
                                  {"output", comparison.output}}));
  }
  return Json::array(items);
}

void print_comparison(const Comparison& comparison) {
  std::vector<std::string> shapes;
  for (const auto& [name, shape] : comparison.shapes) shapes.push_back(name + "=" + format_shape(shape));
  const std::string place = comparison.largest_difference > 0 ? fmt::format(", in \"{}\"", comparison.output) : "";
  print_line(escaped(fmt::format("At {}, the largest difference between the two files is {:.3g}{}.",
                                 joined(shapes, ", "), comparison.largest_difference, place)));
}

class FixCommand : public Command {
 public:
  void declare(Options& options) override {
    options.add("MODEL", "An ONNX file, which is never changed", model_).required();
    options.add("-o,--output FILE", "The repaired file", fixed_).required();
    declare_doctor_options(options, options_, ranges_file_);
    options.add_list("--outputs A,B", "Keep only these tensors as outputs", options_.outputs);
    options.add_flag("--dynamic-batch", "Make the batch dynamic, also where it is baked into constants",
                     options_.dynamic_batch);
    options.add("--no-compare", "Do not run both files through the reference evaluator",
                [this](auto&) { options_.compare = false; });
    options.add_flag("--json", "Print JSON", json_);
    declare_nms(options);
  }

  int run() override {
    std::vector<std::filesystem::path> inputs = onnx::files_of(model_);
    inputs.push_back(ranges_file_);
    check_outputs({fixed_}, inputs);
    check_writable(fixed_);
    if (!ranges_file_.empty()) options_.ranges = read_ranges(ranges_file_);
    const FixReport report = fix(model_, fixed_, options_);
    if (json_) {
      print_line(Json::object({{"repaired", findings_json(report.repaired)},
                               {"remaining", findings_json(report.remaining)},
                               {"comparisons", comparisons_json(report.comparisons)}})
                     .text());
    } else {
      print_findings(report.repaired, true);
      print_findings(report.remaining);
      for (const Comparison& comparison : report.comparisons) print_comparison(comparison);
      print_line(
          escaped(fmt::format("Wrote {} with {}; it has {}.", fixed_.string(),
                              counted(std::ssize(report.repaired), "repair"), count_findings(report.remaining))));
    }
    return has_errors(report.remaining) ? exit_failure : 0;
  }

 private:
  void declare_nms(Options& options) {
    NmsOptions& nms = options_.nms;
    options.begin_group("NMS");
    options.add("--nms FORM", "efficient, batched or standard: append it to a YOLO head, or convert the plugin",
                [this](auto& text) { options_.nms_form = parse_choice<NmsForm>(text); });
    options
        .add("--head HEAD", "As for `kiln detect` (default: told by shapes, metadata and the graph)",
             [&nms](auto& text) { nms.head = text == "auto" ? text : spelling_of(parse_choice<Head>(text)); })
        .needs({"--nms"});
    options
        .add("--conf SCORE", fmt::format("The least score of a box (default {})", nms.score_threshold),
             [&nms](auto& text) { nms.score_threshold = static_cast<float>(number_within(text, 0, 1)); })
        .needs({"--nms"});
    options
        .add("--iou OVERLAP", fmt::format("The overlap at which a box is dropped (default {})", nms.iou_threshold),
             [&nms](auto& text) { nms.iou_threshold = static_cast<float>(number_within(text, 0, 1)); })
        .needs({"--nms"});
    options
        .add("--max-detections N", fmt::format("For each picture (default {})", nms.max_detections),
             [&nms](auto& text) { nms.max_detections = integer_within(text, 1, 100'000); })
        .needs({"--nms"});
    options.add_flag("--class-agnostic", "Let boxes of different classes suppress each other", nms.class_agnostic)
        .needs({"--nms"});
  }

  std::filesystem::path model_, fixed_, ranges_file_;
  FixOptions options_;
  bool json_ = false;
};

const Registered<FixCommand> fix_command("fix", "Write an ONNX file that TensorRT takes",
                                         {"best.onnx -o fixed.onnx --jetpack 4.6.1",
                                          "best.onnx -o fixed.onnx --dynamic-batch --nms efficient"});

}  // namespace
}  // namespace kiln::cli
