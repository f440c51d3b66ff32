#include "cli/detection.h"

#include "base/error.h"
#include "base/log.h"
#include "cli/spelling.h"
#include "cli/terminal.h"
#include "vision/picture_input.h"

namespace kiln::cli {

void BatchDetector::detect_files(std::vector<std::filesystem::path> files, const Take& take) {
  const int64_t total = std::ssize(files);
  media::ReadAhead reader(std::move(files), batch);
  ProgressBar bar;
  // A GPU works on one batch while the one before it is handed over.
  std::vector<media::LoadedPicture> earlier;
  do {
    std::vector<media::LoadedPicture> later = reader.next();
    std::vector<Frame> frames;
    for (const media::LoadedPicture& one : later) {
      if (!one.error) frames.push_back(one.picture.frame());
    }
    if (!later.empty()) detector.submit(frames);
    if (!earlier.empty()) {
      const std::vector<std::vector<Detection>> found = detector.collect();
      auto next = found.begin();
      for (media::LoadedPicture& one : earlier) take(one, one.error ? std::vector<Detection>() : *next++);
      if (total > 1) bar.show("detecting", static_cast<int64_t>(earlier.back().index) + 1, total);
    }
    earlier = std::move(later);
  } while (!earlier.empty());
}

void DetectionOptions::declare(Options& options) {
  options.add_list("--classes A,B", "Keep only these: numbers, ranges such as 0-8, or labels", classes_);
  options.add("--batch N", "Pictures in one inference (default: what the engine was tuned for)",
              [this](auto& text) { batch_ = integer_within(text, 1, 1024); });
  model.declare(options);
  // No option takes a negative value, so those that stay negative were not given.
  defaults_ = model.detector;
  model.detector.confidence = model.detector.iou = -1;
  model.detector.max_detections = -1;
}

vision::Thresholds DetectionOptions::take_thresholds() {
  const auto take = [&](auto member) {
    auto& value = model.detector.*member;
    const auto given = value >= 0 ? std::optional(value) : std::nullopt;
    value = given.value_or(defaults_.*member);
    return given;
  };
  return {take(&DetectorOptions::confidence), take(&DetectorOptions::iou), take(&DetectorOptions::max_detections)};
}

void DetectionOptions::open_batch_axis() {
  const ModelInfo info = read_model_info(model.model);
  if (info.is_engine) return;
  const auto input = vision::PictureInput::of(info.inputs);
  model.build.shapes[info.inputs.front().name] = {input.shape(input.min_batch), input.shape(batch_),
                                                  input.shape(batch_)};
}

BatchDetector DetectionOptions::open() {
  const vision::Thresholds asked = take_thresholds();
  if (batch_ > 1 && model.build.shapes.empty()) open_batch_axis();
  const Engine engine = model.open();
  const float confidence = model.detector.confidence;
  with_context(model.model.string(),
               [&] { vision::yield_to(vision::built_in_thresholds(engine), asked, model.detector); });
  if (model.detector.confidence > confidence) {
    log_note("the model's own NMS drops the scores below {}", model.detector.confidence);
  }
  const auto make_detector = [&](const DetectorOptions& options) {
    return with_context(model.model.string(), [&] { return Detector(engine, options); });
  };
  if (!classes_.empty()) {
    const Detector for_labels = make_detector({.classes = {0}, .traits = model.detector.traits});
    model.detector.classes = parse_classes(classes_, for_labels.traits().labels);
  }
  Detector detector = make_detector(model.detector);
  const int most = detector.max_batch();
  if (batch_ > most) log_warning("the engine takes at most {} at once", counted(most, "picture"));
  const int wanted = batch_ > 0 ? batch_ : static_cast<int>(engine.inputs().front().range.opt.at(0));
  return {std::move(detector), std::min(wanted, most), confidence};
}

}  // namespace kiln::cli
