#include <chrono>
#include <deque>
#include <future>

#include "base/error.h"
#include "base/log.h"
#include "base/thread_pool.h"
#include "cli/command.h"
#include "cli/detection.h"
#include "cli/json.h"
#include "cli/sources.h"
#include "cli/terminal.h"
#include "media/draw.h"
#include "media/video.h"

namespace kiln::cli {
namespace {

using media::LabelledBox;
using media::Picture;
using Boxes = std::vector<LabelledBox>;

Json boxes_json(const Boxes& boxes) {
  std::vector<Json> items;
  for (const auto& [box, label] : boxes) {
    std::vector<Json> corners;
    for (const float value : {box.x1, box.y1, box.x2, box.y2}) corners.push_back(Json::rounded(value, 2));
    items.push_back(Json::object(
        {{"class", box.class_index}, {"label", label}, {"score", Json::rounded(box.score, 5)}, {"box", corners}}));
  }
  return items;
}

std::string boxes_text(const std::string& place, const Boxes& boxes) {
  std::string text = fmt::format("{}: {}", escaped(place), counted(std::ssize(boxes), "object"));
  for (const auto& [box, label] : boxes) {
    text += fmt::format("\n  {:<16} {:.2f}  ({:.0f}, {:.0f}) to ({:.0f}, {:.0f})", escaped(label), box.score, box.x1,
                        box.y1, box.x2, box.y2);
  }
  return text;
}

/// Takes sources through a detector. One that fails is reported, and the rest go on.
class DetectRun {
 public:
  DetectRun(BatchDetector detector, bool json) : detector_(std::move(detector)), json_(json) {}

  void take_pictures(const std::vector<Source>& sources) {
    std::vector<std::filesystem::path> files;
    files.reserve(sources.size());
    for (const Source& source : sources) files.push_back(source.file);
    detector_.detect_files(std::move(files), [&](media::LoadedPicture& loaded, const std::vector<Detection>& found) {
      const Source& source = sources[loaded.index];
      if (loaded.error) {
        report_failure(source, *loaded.error);
        return;
      }
      Boxes boxes = labelled(found);
      report(source, std::nullopt, boxes);
      if (!source.saved_as.empty()) start_saving(source.saved_as, std::move(loaded.picture), std::move(boxes));
    });
    while (!saving_.empty()) finish_oldest_saving();
  }

  void take_video(const Source& source) {
    try {
      with_context(source.file.string(), [&] { detect_in_video(source); });
    } catch (const Error& error) {
      report_failure(source, error);
    }
  }

  int64_t picture_count() const { return picture_count_; }
  int64_t failure_count() const { return failure_count_; }

 private:
  void detect_in_video(const Source& source) {
    const media::VideoInfo video = media::probe_video(source.file);
    media::VideoReader reader(video);
    std::optional<media::VideoWriter> writer;
    if (!source.saved_as.empty()) writer.emplace(source.saved_as, video);
    const auto read_batch = [&] {
      return std::async(std::launch::async, [&] { return reader.next(detector_.batch); });
    };

    ProgressBar bar;
    int64_t index = 0;
    for (auto coming = read_batch();;) {
      std::vector<Picture> pictures = coming.get();
      if (pictures.empty()) break;
      coming = read_batch();
      std::vector<Frame> frames;
      frames.reserve(pictures.size());
      for (const Picture& picture : pictures) frames.push_back(picture.frame());
      const auto found = detector_.detector.detect(frames);
      for (size_t slot = 0; slot < pictures.size(); ++slot) {
        const Boxes boxes = labelled(found[slot]);
        report(source, index, boxes);
        bar.show(source.file.filename().string(), ++index, video.frame_count);
        if (!writer) continue;
        media::draw_boxes(pictures[slot], boxes);
        writer->write(pictures[slot]);
      }
    }
    const std::string damage = reader.finish();
    if (writer && index > 0) writer->finish(!damage.empty());
    if (!damage.empty()) fail("the video is damaged, and frames may be lost: {}", damage);
    if (index == 0) fail("the video has no frames");
  }

  Boxes labelled(const std::vector<Detection>& found) const {
    Boxes boxes;
    for (const Detection& box : found) boxes.push_back({box, detector_.detector.label(box.class_index)});
    return boxes;
  }

  void report(const Source& source, std::optional<int64_t> frame, const Boxes& boxes) {
    ++picture_count_;
    const std::string name = source.file;
    if (!json_) {
      print_line(boxes_text(frame ? fmt::format("{}, frame {}", name, *frame) : name, boxes));
      return;
    }
    Json::Members members{{"source", name}};
    if (frame) members.emplace_back("frame", *frame);
    members.emplace_back("detections", boxes_json(boxes));
    print_line(Json::object(members).text());
  }

  void report_failure(const Source& source, const Error& error) {
    ++failure_count_;
    print_error(error);
    if (json_) print_line(Json::object({{"source", source.file.string()}, {"error", error.what()}}).text());
  }

  void start_saving(const std::filesystem::path& file, Picture picture, Boxes boxes) {
    if (std::ssize(saving_) >= threads_) finish_oldest_saving();
    saving_.push_back(
        std::async(std::launch::async, [file, picture = std::move(picture), boxes = std::move(boxes)]() mutable {
          media::draw_boxes(picture, boxes);
          media::write_picture(file, picture);
        }));
  }

  /// A fault here, such as a full disk, would strike every later picture too, so it ends the run.
  void finish_oldest_saving() {
    saving_.front().get();
    saving_.pop_front();
  }

  BatchDetector detector_;
  bool json_;
  int threads_ = default_thread_count();
  int64_t picture_count_ = 0, failure_count_ = 0;
  std::deque<std::future<void>> saving_;
};

class DetectCommand : public Command {
 public:
  void declare(Options& options) override {
    options.add("--save DIR", "Write the pictures and videos there, with their boxes", save_folder_);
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
    BatchDetector detector = options_.open();
    if (const DetectorTraits& traits = detector.detector.traits(); traits.labels.empty() && !traits.class_count) {
      log_note("the model does not name its classes: give --labels FILE, or --class-count 80 for COCO's names");
    }
    DetectRun run(std::move(detector), json_);

    const auto start = std::chrono::steady_clock::now();
    std::vector<Source> pictures;
    for (const Source& source : sources) {
      if (source.is_video) {
        run.take_pictures(std::exchange(pictures, {}));
        run.take_video(source);
      } else {
        pictures.push_back(source);
      }
    }
    run.take_pictures(pictures);

    if (const double seconds = seconds_since(start); run.picture_count() > 1) {
      log_note("{} pictures in {:.2f} s, {:.1f} a second", run.picture_count(), seconds,
               static_cast<double>(run.picture_count()) / seconds);
    }
    if (!save_folder_.empty() && run.failure_count() < std::ssize(sources)) {
      log_note("saved {}", sources.size() == 1 ? sources.front().saved_as.string() : "in " + save_folder_.string());
    }
    if (run.failure_count() > 0 && sources.size() > 1) {
      log_warning("{} of the {} files failed", run.failure_count(), sources.size());
    }
    return run.failure_count() > 0 ? exit_failure : 0;
  }

 private:
  DetectionOptions options_;
  std::vector<std::string> arguments_;
  std::filesystem::path save_folder_;
  bool json_ = false;
};

const Registered<DetectCommand> detect_command("detect", "Find objects in pictures and videos");

}  // namespace
}  // namespace kiln::cli
