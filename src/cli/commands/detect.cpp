#include "base/log.h"
#include "cli/command.h"
#include "cli/detect_run.h"

namespace kiln::cli {
namespace {

class DetectCommand : public Command {
 public:
  void declare(Options& options) override {
    options.add("--save DIR", "Write the pictures and videos there, with their objects drawn", save_folder_);
    files_.declare(options);
    options.add_flag("--json", "Print a line of JSON for each picture or frame", json_);
    options.add_flag("--multi-label", "Let a box count for each class that scores enough",
                     options_.model.detector.multi_label);
    options_.declare(options);
    options.add("SOURCE", "Pictures, videos and folders; - reads a list of them from standard input", arguments_)
        .required();
  }

  int run() override {
    std::vector<Source> sources = find_sources(arguments_);
    if (!save_folder_.empty()) {
      choose_saved_names(sources, save_folder_);
      std::vector<std::filesystem::path> outputs, inputs;
      for (const Source& source : sources) {
        outputs.push_back(source.saved_as);
        inputs.push_back(source.file);
      }
      options_.model.check_outputs(outputs, inputs);
    }
    files_.prepare(sources, options_.model);
    BatchDetector detector = options_.open();
    if (const DetectorTraits& traits = detector.detector.traits(); traits.labels.empty() && !traits.class_count) {
      log_note("the model does not name its classes: give --labels FILE, or --class-count 80 for COCO's names");
    }
    const int64_t failures = DetectRun(std::move(detector), json_, files_).take(sources);
    if (!save_folder_.empty() && failures < std::ssize(sources)) {
      log_note("saved {}", sources.size() == 1 ? sources.front().saved_as.string() : "in " + save_folder_.string());
    }
    return failures > 0 ? exit_failure : 0;
  }

 private:
  DetectionOptions options_;
  std::vector<std::string> arguments_;
  std::filesystem::path save_folder_;
  ResultFiles files_;
  bool json_ = false;
};

const Registered<DetectCommand> detect_command("detect", "Find objects in pictures and videos",
                                               {"best.onnx photos/ --save out/",
                                                "best.kiln photo.jpg --conf 0.4 --json"});

}  // namespace
}  // namespace kiln::cli
