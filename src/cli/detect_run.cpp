#include "cli/detect_run.h"

#include <chrono>

#include "base/error.h"
#include "base/log.h"
#include "base/thread_pool.h"
#include "cli/terminal.h"
#include "media/video.h"

namespace kiln::cli {

DetectRun::DetectRun(BatchDetector detector, bool json, ResultFiles files)
    : detector_(std::move(detector)), json_(json), files_(std::move(files)), threads_(default_thread_count()) {}

int64_t DetectRun::take(const std::vector<Source>& sources) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<Source> pictures;
  for (const Source& source : sources) {
    if (!source.is_video) {
      pictures.push_back(source);
      continue;
    }
    take_pictures(std::exchange(pictures, {}));
    try {
      with_context(source.file.string(), [&] { take_video(source); });
    } catch (const Error& error) {
      report_failure(source, error);
    }
  }
  take_pictures(pictures);

  if (const double seconds = seconds_since(start); picture_count_ > 1) {
    log_note("{} pictures in {:.2f} s, {:.1f} a second", picture_count_, seconds,
             static_cast<double>(picture_count_) / seconds);
  }
  if (failure_count_ > 0 && sources.size() > 1)
    log_warning("{} of the {} files failed", failure_count_, sources.size());
  return failure_count_;
}

void DetectRun::take_pictures(const std::vector<Source>& sources) {
  std::vector<std::filesystem::path> files;
  files.reserve(sources.size());
  for (const Source& source : sources) files.push_back(source.file);
  detector_.detect_files(std::move(files), [&](media::LoadedPicture& loaded, const std::vector<Detection>& found) {
    const Source& source = sources[loaded.index];
    if (loaded.error) return report_failure(source, *loaded.error);
    Objects objects = labelled(found);
    report(source, std::nullopt, objects);
    if (!source.saved_as.empty() || files_.is_wanted())
      start_saving(source, std::move(loaded.picture), std::move(objects));
  });
  while (!saving_.empty()) finish_oldest_saving();
}

void DetectRun::take_video(const Source& source) {
  const media::VideoInfo video = media::probe_video(source.file);
  media::VideoReader reader(video);
  std::optional<media::VideoWriter> writer;
  if (!source.saved_as.empty()) writer.emplace(source.saved_as, video);
  const auto read_batch = [&] { return std::async(std::launch::async, [&] { return reader.next(detector_.batch); }); };

  ProgressBar bar;
  int64_t index = 0;
  for (auto coming = read_batch();;) {
    std::vector<media::Picture> pictures = coming.get();
    if (pictures.empty()) break;
    coming = read_batch();
    std::vector<Frame> frames;
    frames.reserve(pictures.size());
    for (const media::Picture& picture : pictures) frames.push_back(picture.frame());
    const auto found = detector_.detector.detect(frames);
    for (size_t slot = 0; slot < pictures.size(); ++slot) {
      const Objects boxes = labelled(found[slot]);
      report(source, index, boxes);
      files_.write(source, index, pictures[slot], boxes);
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

Objects DetectRun::labelled(const std::vector<Detection>& found) const {
  Objects objects;
  for (const Detection& object : found) objects.push_back({object, detector_.detector.label(object.class_index)});
  return objects;
}

void DetectRun::report(const Source& source, std::optional<int64_t> frame, const Objects& objects) {
  ++picture_count_;
  const std::string name = source.file;
  const Task task = detector_.detector.traits().task.value();
  if (!json_) return print_line(objects_text(frame ? fmt::format("{}, frame {}", name, *frame) : name, objects, task));
  Json::Members members{{"source", name}};
  if (frame) members.emplace_back("frame", *frame);
  members.emplace_back(task == Task::classify ? "classes" : "detections", objects_json(objects, task));
  print_line(Json::object(members).text());
}

void DetectRun::report_failure(const Source& source, const Error& error) {
  ++failure_count_;
  print_error(error);
  if (json_) print_line(Json::object({{"source", source.file.string()}, {"error", error.what()}}).text());
}

void DetectRun::start_saving(const Source& source, media::Picture picture, Objects objects) {
  if (std::ssize(saving_) >= threads_) finish_oldest_saving();
  saving_.push_back(std::async(std::launch::async,
                               [this, source, picture = std::move(picture), objects = std::move(objects)]() mutable {
                                 files_.write(source, std::nullopt, picture, objects);
                                 if (source.saved_as.empty()) return;
                                 media::draw_boxes(picture, objects);
                                 media::write_picture(source.saved_as, picture);
                               }));
}

/// A fault here, such as a full disk, would strike every later picture too, so it ends the run.
void DetectRun::finish_oldest_saving() {
  saving_.front().get();
  saving_.pop_front();
}

}  // namespace kiln::cli
