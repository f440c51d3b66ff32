#include "cli/detection.h"

#include "base/error.h"
#include "base/log.h"
#include "cli/spelling.h"
#include "cli/terminal.h"
#include "engine/head.h"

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

void DetectionOptions::declare(Options& options, ModelOptions::Use use) {
  if (use == ModelOptions::Use::detect) {
    options.add_list("--classes A,B", "Keep only these: numbers, ranges such as 0-8, or labels", classes_);
    options.add("--tile N", "Also search a larger picture in overlapping squares of N pixels",
                [this](auto& text) { model.detector.tile = integer_within(text, 32, heads::max_picture_side); });
  }
  options.add("--batch N", "Pictures in one inference (default: what the engine was tuned for)",
              [this](auto& text) { batch_ = integer_within(text, 1, 1024); });
  model.declare(options, use);
}

void DetectionOptions::open_batch_axis() {
  const ModelInfo info = read_model_info(model.model, {.metadata = to_metadata(model.detector.traits)});
  if (info.is_engine) return;
  const auto inputs = heads::ModelInputs::of(info.inputs);
  if (!inputs.has_batch_axis) throw Error("the model takes one picture at a time", "leave --batch out");
  inputs.require_known_roles();
  for (const TensorInfo& input : info.inputs) {
    ShapeRange& range = model.build.shapes[input.name] = input.range;
    range.opt[0] = range.max[0] = batch_;
  }
}

BatchDetector DetectionOptions::open() {
  if (batch_ > 1 && model.build.shapes.empty()) open_batch_axis();
  const Engine engine = model.open();
  DetectorOptions& options = model.detector;
  const float confidence = options.confidence;
  const heads::HeadSpec spec = with_context(model.model.string(), [&] {
    heads::HeadSpec found = recognise_for_frames(engine, options.traits);
    heads::yield_to(found.built_in, model.given_thresholds, options);
    if (batch_ > found.most_pictures) {
      throw Error(
          fmt::format("the model's own NMS or its outputs are fixed at {}", counted(found.most_pictures, "picture")),
          "leave --batch out, or export the model without NMS");
    }
    return found;
  });
  if (options.confidence > confidence) log_note("the model's own NMS drops the scores below {}", options.confidence);
  if (!classes_.empty()) options.classes = parse_classes(classes_, spec.traits.labels);
  Detector detector = with_context(model.model.string(), [&] { return Detector(engine, options); });
  const int most = detector.max_batch();
  if (batch_ > most) log_warning("the engine takes at most {} at once", counted(most, "picture"));
  return {std::move(detector), std::min(batch_ > 0 ? batch_ : spec.inputs.batch, most), confidence, spec.has_own_nms};
}

}  // namespace kiln::cli
