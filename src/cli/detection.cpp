#include "cli/detection.h"

#include "base/error.h"
#include "base/log.h"
#include "cli/spelling.h"
#include "cli/terminal.h"
#include "cuda/backend.h"
#include "engine/head.h"
#include "video/address.h"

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

std::vector<Engine> BatchDetector::engines_for(int64_t sources) const {
  std::vector<Engine> engines{engine};
  if (!may_spread || engine.device() == "cpu") return engines;
  std::vector<std::byte> file;
  for (int gpu = 0; std::ssize(engines) < sources && cuda_unavailable_reason(gpu).empty(); ++gpu) {
    const std::string device = fmt::format("cuda:{}", gpu);
    if (device == engine.device()) continue;
    try {
      if (file.empty()) file = engine.serialize();
      engines.push_back(Engine::load(file.data(), file.size(), {.device = device, .rebuild = false}));
    } catch (const Error& error) {
      log_note("leaving out {}: {}", device, error.what());
    }
  }
  if (engines.size() > 1) log_note("spreading the sources over {} GPUs; --device cuda:N keeps to one", engines.size());
  return engines;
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
  // Any other message would show its password.
  if (video::is_address(model.model.string())) throw UsageError("MODEL is an address", "give a model's file first");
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
  const int batch = std::min(batch_ > 0 ? batch_ : spec.inputs.batch, most);
  return {engine, options, std::move(detector), batch, confidence, spec.has_own_nms, model.load.device == "auto"};
}

}  // namespace kiln::cli
