#include <algorithm>
#include <cmath>

#include "base/files.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/data_set.h"
#include "cli/detection.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "metrics/average_precision.h"
#include "metrics/class_map.h"

namespace kiln::cli {
namespace {

using metrics::Accuracy;
using metrics::Annotations;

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

metrics::Box stretched(const metrics::Box& box, double across, double down) {
  return {box.x * across, box.y * down, box.width * across, box.height * down};
}

/// The annotations' pixels for one of the picture's, across and down. A picture that was resized evenly is the same
/// scene; one of other proportions may have been turned, cropped or padded.
std::pair<double, double> scale_to_annotations(const metrics::AnnotatedPicture& annotated,
                                               const media::Picture& picture) {
  constexpr double rounding = 1.5;
  if (annotated.width == 0 || annotated.height == 0) return {1, 1};
  const double across = annotated.width / picture.width, down = annotated.height / picture.height;
  const double shorter_side = std::min({annotated.width, annotated.height, 1.0 * picture.width, 1.0 * picture.height});
  if (std::abs(across / down - 1) * shorter_side <= rounding) return {across, down};
  const bool is_turned = annotated.width == picture.height && annotated.height == picture.width;
  throw Error(fmt::format("{}: the picture is {}x{}, but its annotations are for {}x{}", annotated.file.string(),
                          picture.width, picture.height, annotated.width, annotated.height),
              is_turned ? "they may predate its EXIF rotation, which Kiln applies: remove that tag, or turn the boxes"
                        : "score the pictures that were annotated, or correct `width` and `height`");
}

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
    confidence_ = detector.wanted_confidence;
    const DetectorTraits& traits = detector.detector.traits();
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
    print_result(has_own_threshold(traits));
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
      const media::Picture& picture = loaded.picture;
      const auto [across, down] = truth_.is_yolo ? std::pair(1.0, 1.0) : scale_to_annotations(annotated, picture);
      if (across != 1 || down != 1) ++resized_;
      for (metrics::Truth& object : objects) {
        if (truth_.is_yolo) object.box = stretched(object.box, picture.width, picture.height);
      }
      for (const Detection& box : found) {
        lowest_score_ = std::min(box.score, lowest_score_.value_or(box.score));
        const metrics::Box place{box.x1, box.y1, double{box.x2} - box.x1, double{box.y2} - box.y1};
        const std::optional<int64_t> category = classes.category_of(box.class_index);
        if (category) predictions.push_back({*category, stretched(place, across, down), box.score});
      }
    } catch (const Error& error) {
      print_error(error);
      errors_.push_back(Json::object({{"source", annotated.file.string()}, {"error", error.what()}}));
    }
    if (!results_file_.empty()) add_result_rows(annotated.id, predictions);
    classes.observe(objects, predictions);
    precision_.add_picture(objects, std::move(predictions));
  }

  void add_result_rows(const metrics::Id& picture, const std::vector<metrics::Prediction>& predictions) {
    for (const auto& [category, box, score] : predictions) {
      rows_.push_back(Json::object({{"image_id", id_json(picture)},
                                    {"category_id", id_json(truth_.categories[category].id)},
                                    {"bbox", std::vector{box.x, box.y, box.width, box.height}},
                                    {"score", score}})
                          .text());
    }
  }

  /// A model need not say where its NMS cuts, but its scores then stop well short of --conf.
  bool has_own_threshold(const DetectorTraits& traits) const {
    constexpr float gap = 0.02F;
    const bool ends_in_nms =
        traits.head == Head::nms_plugin || traits.head == Head::nms_rows || traits.head == Head::yolov10;
    return ends_in_nms && lowest_score_ > confidence_ + gap;
  }

  void print_result(bool has_own_threshold) const {
    const std::map<int64_t, Accuracy> scores = precision_.by_category();
    Table table({"class", ">objects", ">mAP50-95", ">mAP50", ">mAP75"});
    std::vector<Json> classes;
    for (const auto& [place, accuracy] : scores) {
      const metrics::Category& category = truth_.categories[place];
      table.add(accuracy_cells(category.name, accuracy));
      Json::Members members = accuracy_members(accuracy);
      members.insert(members.begin(), {{"category", id_json(category.id)}, {"label", category.name}});
      classes.push_back(Json::object(members));
    }
    const Accuracy all = metrics::overall(scores);
    if (json_) {
      Json::Members members = accuracy_members(all);
      members.insert(members.end(), {{"images", truth_.pictures.size()},
                                     {"lowest_score", lowest_score_ ? Json::rounded(*lowest_score_, 5) : Json()},
                                     {"classes", classes},
                                     {"errors", errors_}});
      print_line(Json::object(members).text());
    } else {
      table.add(accuracy_cells("all, in " + counted(std::ssize(truth_.pictures), "picture"), all));
      table.print();
    }
    if (!has_own_threshold) return;
    log_note(
        "the model applies a threshold of its own: only boxes that score {:.2f} or more were scored, not all above "
        "{}. Published figures come from a model without it, and are higher",
        *lowest_score_, confidence_);
  }

  DetectionOptions options_;
  std::filesystem::path images_, annotations_, results_file_;
  bool json_ = false;
  Annotations truth_;
  metrics::AveragePrecision precision_;
  float confidence_ = 0;
  std::optional<float> lowest_score_;
  int64_t resized_ = 0;
  std::vector<std::string> rows_;
  std::vector<Json> errors_;
};

const Registered<EvalCommand> eval_command("eval", "Measure a detector's COCO mAP");

}  // namespace
}  // namespace kiln::cli
