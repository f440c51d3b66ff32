#include <algorithm>

#include "base/files.h"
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
    declare_video_options(options, video_, true);
    options
        .add("SOURCE", "Pictures, videos, folders, cameras and addresses; - reads a list of them from standard input",
             arguments_)
        .required();
  }

  int run() override {
    SourceList list(arguments_);
    std::vector<Source> first = list.next();
    if (video_.tracker && list.is_done() && std::ranges::none_of(first, &Source::is_video) &&
        std::ranges::all_of(first, file_exists, &Source::file)) {
      throw UsageError("--track would have no effect here, without a video",
                       "make the pictures into one, or leave it out");
    }
    prepare(first, list.is_done());
    BatchDetector detector = options_.open();
    if (const DetectorTraits& traits = detector.detector.traits(); traits.labels.empty() && !traits.class_count) {
      log_note("the model does not name its classes: give --labels FILE, or --class-count 80 for COCO's names");
    }
    if (const auto& confidence = options_.model.given_thresholds.confidence; confidence && video_.tracker) {
      video_.tracker->start_score = video_.tracker->min_score = *confidence;
    }
    video_.keep_frames = !save_folder_.empty() || files_.needs_pixels();
    const int64_t failures =
        DetectRun(std::move(detector), video_, json_, files_).take(std::move(first), list, [&](auto& sources) {
          prepare(sources, list.is_done());
        });
    if (failures < saved_count_)
      log_note("saved {}", saved_count_ == 1 ? last_saved_.string() : "in " + save_folder_.string());
    return failures > 0 ? exit_failure : 0;
  }

 private:
  /// Names the outputs of further sources.
  void prepare(std::vector<Source>& sources, bool is_last) {
    if (!save_folder_.empty()) {
      saved_names_.choose(sources, save_folder_, is_last);
      std::vector<std::filesystem::path> outputs, inputs;
      for (const Source& source : sources) {
        outputs.push_back(last_saved_ = source.saved_as);
        inputs.push_back(source.file);
      }
      options_.model.check_outputs(outputs, inputs);
      saved_count_ += std::ssize(sources);
    }
    files_.prepare(sources, options_.model);
  }

  DetectionOptions options_;
  std::vector<std::string> arguments_;
  PipelineOptions video_;
  std::filesystem::path save_folder_, last_saved_;
  SavedNames saved_names_;
  int64_t saved_count_ = 0;
  ResultFiles files_;
  bool json_ = false;
};

const Registered<DetectCommand> detect_command("detect", "Find objects in pictures, videos and live streams",
                                               {"best.onnx photos/ --save out/",
                                                "best.kiln photo.jpg --conf 0.4 --json",
                                                "best.kiln rtsp://camera/live --track --json"});

}  // namespace
}  // namespace kiln::cli
