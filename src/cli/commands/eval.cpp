#include <algorithm>
#include <cmath>

#include "base/files.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/data_set.h"
#include "cli/detection.h"
#include "cli/result_text.h"
#include "cli/scoring.h"
#include "cli/terminal.h"
#include "metrics/average_precision.h"
#include "metrics/class_map.h"

namespace kiln::cli {
namespace {

using metrics::Accuracy;
using metrics::Annotations;
using metrics::Measure;

/// As JSON's keys spell it.
std::string key_of(Measure measure) {
  return std::array{"boxes", "masks", "keypoints", "obb"}[static_cast<size_t>(measure)];
}

Json::Members accuracy_members(const Accuracy& accuracy) {
  return {{"map", Json::rounded(accuracy.map, 4)},
          {"map50", Json::rounded(accuracy.map50, 4)},
          {"map75", Json::rounded(accuracy.map75, 4)},
          {"objects", accuracy.objects}};
}

std::vector<std::string> accuracy_cells(const std::string& name, const Accuracy& accuracy) {
  return {name, std::to_string(accuracy.objects), fmt::format("{:.2f}", accuracy.map),
          fmt::format("{:.2f}", accuracy.map50), fmt::format("{:.2f}", accuracy.map75)};
}

Json id_json(const metrics::Id& id) {
  return std::visit([](const auto& value) { return Json(value); }, id);
}

/// The annotations' pixels, where they have any. A picture that was resized evenly is the same
/// scene; one of other proportions may have been turned, cropped or padded.
ScoringSize scoring_size(const metrics::AnnotatedPicture& annotated, const media::Picture& picture, bool is_yolo) {
  constexpr double rounding = 1.5;
  if (is_yolo || annotated.width == 0 || annotated.height == 0)
    return {1.0 * picture.width, 1.0 * picture.height, picture.width, picture.height};
  const double across = annotated.width / picture.width, down = annotated.height / picture.height;
  const double shorter_side = std::min({annotated.width, annotated.height, 1.0 * picture.width, 1.0 * picture.height});
  if (std::abs(across / down - 1) * shorter_side <= rounding)
    return {annotated.width, annotated.height, picture.width, picture.height};
  const bool is_turned = annotated.width == picture.height && annotated.height == picture.width;
  throw Error(fmt::format("{}: the picture is {}x{}, but its annotations are for {}x{}", annotated.file.string(),
                          picture.width, picture.height, annotated.width, annotated.height),
              is_turned ? "they may predate its EXIF rotation, which Kiln applies: remove that tag, or turn the boxes"
                        : "score the pictures that were annotated, or correct `width` and `height`");
}

/// A model need not say where its NMS cuts, but its scores then stop well short of --conf.
constexpr float threshold_gap = 0.02F;

class EvalCommand : public Command {
 public:
  void declare(Options& options) override {
    options
        .add("--annotations PATH", "A COCO instances file, a folder of YOLO label files, or a data set's YAML file",
             annotations_)
        .required();
    options.add("--images DIR", "The pictures (default: the `val` of the YAML file)", images_);
    options.add("--save-detections FILE", "Write a COCO results file", results_file_);
    options.add_flag("--json", "Print JSON", json_);
    options_.model.detector = {.confidence = 0.001F, .iou = 0.6F, .multi_label = true};
    options_.declare(options);
  }

  int run() override {
    truth_ = read_data_set(annotations_, images_);
    std::vector<std::filesystem::path> files, inputs = truth_.files;
    for (const metrics::AnnotatedPicture& picture : truth_.pictures) files.push_back(picture.file);
    inputs.insert(inputs.end(), files.begin(), files.end());
    options_.model.check_outputs({results_file_}, inputs);

    BatchDetector detector = options_.open();
    const DetectorTraits& traits = detector.detector.traits();
    further_ = further_measure(traits, truth_);
    keypoint_count_ = traits.keypoint_count.value_or(0);
    precisions_.try_emplace(Measure::boxes);
    if (further_) precisions_.try_emplace(*further_, *further_);
    metrics::ClassMap classes(truth_, {traits.labels, traits.class_count, options_.model.detector.classes});
    for (size_t place = 0; truth_.is_yolo && place < truth_.categories.size(); ++place) {
      std::string& name = truth_.categories[place].name;
      if (name.empty()) name = detector.detector.label(static_cast<int>(place));
    }
    detector.detect_files(std::move(files), [&](media::LoadedPicture& loaded, const std::vector<Detection>& found) {
      score(truth_.pictures[loaded.index], loaded, found, classes);
    });
    classes.check_order(truth_);

    if (resized_ > 0)
      log_note("{} had another size than in the annotations, and the boxes were scaled", counted(resized_, "picture"));
    if (!errors_.empty()) log_warning("the objects of {} count as missed", counted(std::ssize(errors_), "bad picture"));
    print_result(detector.has_own_nms && lowest_score_ > detector.wanted_confidence + threshold_gap,
                 detector.wanted_confidence);
    if (!results_file_.empty()) write_file(results_file_, "[" + joined(rows_, ",\n") + "]\n");
    return errors_.empty() ? 0 : exit_failure;
  }

 private:
  void score(const metrics::AnnotatedPicture& annotated, const media::LoadedPicture& loaded,
             const std::vector<Detection>& found, metrics::ClassMap& classes) {
    std::vector<metrics::Truth> objects = annotated.objects;
    std::erase_if(objects, [&](const metrics::Truth& object) { return !classes.is_scored(object.category); });
    std::vector<metrics::Prediction> predictions;
    try {
      if (loaded.error) throw Error(*loaded.error);
      const ScoringSize size = scoring_size(annotated, loaded.picture, truth_.is_yolo);
      if (size.width != size.picture_width || size.height != size.picture_height) ++resized_;
      for (metrics::Truth& object : objects)
        object = ready_to_score(std::move(object), truth_, size, further_, keypoint_count_);
      for (const Detection& object : found) {
        lowest_score_ = std::min(object.score, lowest_score_.value_or(object.score));
        const std::optional<int64_t> category = classes.category_of(object.class_index);
        if (category) predictions.push_back(prediction_of(object, *category, size));
      }
    } catch (const Error& error) {
      print_error(error);
      errors_.push_back(Json::object({{"source", annotated.file.string()}, {"error", error.what()}}));
    }
    if (!results_file_.empty()) add_result_rows(annotated.id, predictions);
    classes.observe(objects, predictions);
    for (auto& [measure, precision] : precisions_) precision.add_picture(objects, predictions);
  }

  void add_result_rows(const metrics::Id& picture, const std::vector<metrics::Prediction>& predictions) {
    for (const auto& [category, box, score, mask, keypoints, corners] : predictions) {
      Json::Members members{{"image_id", id_json(picture)},
                            {"category_id", id_json(truth_.categories[category].id)},
                            {"bbox", std::vector{box.x, box.y, box.width, box.height}},
                            {"score", score}};
      if (mask) members.emplace_back("segmentation", mask_json(*mask));
      if (!keypoints.empty()) members.emplace_back("keypoints", keypoints);
      if (!corners.empty()) members.emplace_back("poly", corners);
      rows_.push_back(Json::object(members).text());
    }
  }

  /// Prints it as a table, unless JSON is wanted.
  Json::Members report(Measure measure) const {
    const std::map<int64_t, Accuracy> scores = precisions_.at(measure).by_category();
    const char* title = std::array{"boxes", "masks", "key points", "rotated boxes"}[static_cast<size_t>(measure)];
    Table table({title, ">objects", ">mAP50-95", ">mAP50", ">mAP75"});
    std::vector<Json> classes;
    for (const auto& [place, accuracy] : scores) {
      const metrics::Category& category = truth_.categories[place];
      table.add(accuracy_cells(category.name, accuracy));
      Json::Members members = accuracy_members(accuracy);
      members.insert(members.begin(), {{"category", id_json(category.id)}, {"label", category.name}});
      classes.push_back(Json::object(members));
    }
    const Accuracy all = metrics::overall(scores);
    table.add(accuracy_cells("all, in " + counted(std::ssize(truth_.pictures), "picture"), all));
    if (!json_ && measure != Measure::boxes) print_line("");
    if (!json_) table.print();
    Json::Members members = accuracy_members(all);
    members.emplace_back("classes", classes);
    return members;
  }

  void print_result(bool has_own_threshold, float confidence) const {
    Json::Members members = report(Measure::boxes);
    std::vector<std::string> scored{key_of(Measure::boxes)};
    if (further_) members.emplace_back(scored.emplace_back(key_of(*further_)), Json::object(report(*further_)));
    members.insert(members.end(), {{"scored", scored},
                                   {"images", truth_.pictures.size()},
                                   {"lowest_score", lowest_score_ ? Json::rounded(*lowest_score_, 5) : Json()},
                                   {"errors", errors_}});
    if (json_) print_line(Json::object(members).text());
    if (!has_own_threshold) return;
    log_note(
        "the model applies a threshold of its own: only boxes that score {:.2f} or more were scored, not all above "
        "{}. Published figures come from a model without it, and are higher",
        *lowest_score_, confidence);
  }

  DetectionOptions options_;
  std::filesystem::path images_, annotations_, results_file_;
  bool json_ = false;
  Annotations truth_;
  std::optional<Measure> further_;
  int keypoint_count_ = 0;
  std::map<Measure, metrics::AveragePrecision> precisions_;
  std::optional<float> lowest_score_;
  int64_t resized_ = 0;
  std::vector<std::string> rows_;
  std::vector<Json> errors_;
};

const Registered<EvalCommand> eval_command(
    "eval", "Measure a detector's COCO mAP, of boxes and of masks, key points or rotated boxes",
    {"best.kiln --annotations data.yaml", "best.onnx --images photos/ --annotations instances.json"});

}  // namespace
}  // namespace kiln::cli
