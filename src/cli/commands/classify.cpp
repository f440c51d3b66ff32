#include "base/log.h"
#include "cli/command.h"
#include "cli/detect_run.h"
#include "heads/traits.h"

namespace kiln::cli {
namespace {

class ClassifyCommand : public Command {
 public:
  void declare(Options& options) override {
    DetectorOptions& chosen = options_.model.detector;
    chosen = {.confidence = 0, .max_detections = 5, .traits = {.head = Head::classifier, .task = Task::classify}};
    options.add("--top K", "How many classes to give for each picture (default 5)",
                [&chosen](auto& text) { chosen.max_detections = integer_within(text, 1, 1'000'000); });
    options.add_flag("--json", "Print a line of JSON for each picture or frame", json_);
    options_.declare(options, ModelOptions::Use::classify);
    declare_video_options(options, video_, false);
    options
        .add("SOURCE", "Pictures, videos, folders, cameras and addresses; - reads a list of them from standard input",
             arguments_)
        .required();
  }

  int run() override {
    SourceList list(arguments_);
    std::vector<Source> first = list.next();
    BatchDetector classifier = options_.open();
    const DetectorTraits& traits = classifier.detector.traits();
    // Classifiers of one shape differ more in this than detectors do.
    log_note("pictures are prepared with {}", heads::describe_preprocessing(traits));
    if (traits.labels.empty()) log_note("the model does not name its classes: give --labels FILE");
    return DetectRun(std::move(classifier), video_, json_, {}).take(std::move(first), list) > 0 ? exit_failure : 0;
  }

 private:
  DetectionOptions options_;
  std::vector<std::string> arguments_;
  PipelineOptions video_;
  bool json_ = false;
};

const Registered<ClassifyCommand> classify_command("classify", "Name what pictures and videos show",
                                                   {"classifier.onnx photos/ --top 3"});

}  // namespace
}  // namespace kiln::cli
